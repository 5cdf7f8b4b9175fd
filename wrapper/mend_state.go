package wrapper

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"tfmend/rules"
	"tfmend/wrapper/internal/cmdline"
	"tfmend/wrapper/internal/state"
)

func (r *run) mendState(args mendArgs) error {
	if err := r.loadRules(); err != nil {
		return err
	}
	store, err := r.namedStore(args)
	if err != nil {
		return err
	}
	snap, err := r.readState()
	if err != nil {
		return fmt.Errorf("cannot read %w", err)
	}
	if snap.State == nil {
		if _, err := os.Stat(store.Path); store.Path != "" && err != nil {
			return fmt.Errorf("there is no state at %s; if the configuration has a backend, run `%s` first", store.Path, r.commandLine("init"))
		}
		return fmt.Errorf("%s is empty%s", store.Location, store.BackupHint())
	}
	for _, rule := range []string{rules.NullIdentity, rules.FailedUpdate} {
		if !r.rules.On(rule) {
			r.console.Warn("not looking for %s, which is turned off", rule)
		}
	}

	edits := r.findDamage(snap)
	if len(edits) == 0 {
		r.console.Announce("found nothing to mend in %s", store.Location)
		return nil
	}
	if !args.dryRun {
		if err := r.saveEdits(snap, edits); err != nil {
			// Its advice is to run this very command.
			return fmt.Errorf("cannot write %s: %w", store.Location, cmp.Or(errors.Unwrap(err), err))
		}
		r.retireJournals()
	}
	for _, e := range edits {
		if args.dryRun || args.json {
			if err := r.report(args, e, fmt.Sprintf("Would mend %s (%s)", e.Address, e.Rule)); err != nil {
				return err
			}
		}
	}
	return nil
}

// retireJournals is for after a write. That took the lock and found the state
// as it was read, so the journals' runs have nothing more to store, unless it
// is in a file that someone may yet push.
func (r *run) retireJournals() {
	if r.erroredState() == nil {
		for _, j := range r.journals {
			j.Discard()
		}
	}
}

func (r *run) mendUndo(args mendArgs) error {
	store, err := r.namedStore(args)
	if err != nil {
		return err
	}
	backup, err := store.Undo()
	if err != nil {
		return fmt.Errorf("cannot undo: %w", err)
	}
	r.console.Announce("restored %s from %s", store.Location, backup)
	return nil
}

// namedStore makes the run's store the file that args name, or else the current state.
func (r *run) namedStore(args mendArgs) (*state.Store, error) {
	r.cmd.Flags = cmdline.Flags{}.With("lock-timeout", args.lockTimeout.String())
	r.supervise()
	if args.operand != "" {
		return r.fileStore(args)
	}
	store, err := r.store()
	if err != nil {
		return nil, err
	}
	if store.Hosted() {
		return nil, fmt.Errorf("tfmend does not write to the %s backend; save `%s` in a FILE, run `%s`, then `%s`", store.Backend,
			r.commandLine("state", "pull"), r.commandLine("mend", "state", "FILE"), r.commandLine("state", "push", "FILE"))
	}
	store.Terraform = foundOnDemand{store.Terraform, r}
	return store, nil
}

// fileStore pays no heed to the directory's backend, as -state would.
func (r *run) fileStore(args mendArgs) (*state.Store, error) {
	path := r.path(args.operand)
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file; save the state in one first", path)
	}
	// Only an encrypted file calls for Terraform, whose commands would reach the directory's state instead.
	encrypted := errors.New("it is encrypted; run the command without FILE, in the directory whose state it is")
	store := &state.Store{
		Location:    state.Location{Backend: "local", Path: path},
		Vault:       r.vault(),
		Terraform:   outOfReach{encrypted},
		LockTimeout: args.lockTimeout,
		Interrupted: r.supervisor.Context().Done(),
		Encrypted:   func() bool { return false },
	}
	r.store = func() (*state.Store, error) { return store, nil }
	return store, nil
}

// foundOnDemand puts off choosing Terraform, which a plain local state never needs.
type foundOnDemand struct {
	state.Terraform
	r *run
}

// Pull comes before any Push.
func (f foundOnDemand) Pull() ([]byte, error) {
	if f.r.terraform.Path == "" {
		if err := f.r.findTerraform(); err != nil {
			return nil, err
		}
	}
	return f.Terraform.Pull()
}

// outOfReach stands for a Terraform that cannot be used, and says why.
type outOfReach struct{ why error }

func (o outOfReach) Pull() ([]byte, error)         { return nil, o.why }
func (o outOfReach) Push([]byte) error             { return o.why }
func (o outOfReach) AwaitLock(time.Duration) error { return o.why }
