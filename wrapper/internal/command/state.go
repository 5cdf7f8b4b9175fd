package command

import (
	"context"
	"fmt"
	"os"

	"tfmend/installer"
	"tfmend/rules"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/repair"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/tfcli"
)

func runState(s Setup, args arguments) error {
	set, err := config.LoadFile(s.Dir.Root, s.Skip)
	if err != nil {
		return err
	}
	store, err := openStore(s, args)
	if err != nil {
		return err
	}
	snap, err := store.Read()
	if err != nil {
		return fmt.Errorf("cannot read %w", err)
	}
	if snap.State == nil {
		if _, err := os.Stat(store.Path); store.Path != "" && err != nil {
			return fmt.Errorf("there is no state at %s; if the configuration has a backend, run `%s` first",
				store.Path, s.Dir.CommandLine("init"))
		}
		return fmt.Errorf("%s is empty%s", store.Location, store.BackupHint())
	}
	for _, rule := range rules.StateChecks() {
		if !set.On(rule) {
			s.Report.Warn("not looking for %s, which is turned off", rule)
		}
	}

	edits, journals := repair.FindDamage(store, snap, set.Set, nil)
	if len(edits) == 0 {
		s.Report.Announce("found nothing to repair in %s", store.Location)
		return nil
	}
	if !args.dryRun {
		backup, err := repair.Save(store, snap)
		if err != nil {
			return fmt.Errorf("cannot write %s: %w", store.Location, err)
		}
		s.Report.Edits(edits, backup)
		// The write took the lock and found the state as it was read. So the journals'
		// runs have nothing more to store, unless it is in a file that someone may yet push.
		for _, j := range journals {
			if s.Dir.ErroredState() == nil {
				j.Discard()
			}
		}
	}
	for _, e := range edits {
		if args.dryRun || args.json {
			if err := s.print(args, e, fmt.Sprintf("Would repair %s (%s)", e.Address, e.Rule)); err != nil {
				return err
			}
		}
	}
	return nil
}

func runUndo(s Setup, args arguments) error {
	store, err := openStore(s, args)
	if err != nil {
		return err
	}
	backup, err := repair.Undo(store)
	if err != nil {
		return fmt.Errorf("cannot undo: %w", err)
	}
	s.Report.Announce("restored %s from %s", store.Location, backup)
	return nil
}

// connect returns a client for this directory's Terraform, which is found when it is first needed.
func connect(s Setup) *tfcli.Client {
	client := s.Connect(func(ctx context.Context) (installer.Terraform, error) {
		in, err := installer.New(s.Installer)
		if err != nil {
			return installer.Terraform{}, err
		}
		return in.Find(ctx, s.Dir.Root, "")
	})
	s.RenewExpiredKeys(client)
	return client
}

// openStore returns the file that args name, or else the current state.
func openStore(s Setup, args arguments) (*state.Store, error) {
	tf := connect(s)
	if args.operand != "" {
		path := s.Dir.Path(args.operand)
		if info, err := os.Stat(path); err != nil {
			return nil, err
		} else if !info.Mode().IsRegular() {
			return nil, fmt.Errorf("%s is not a regular file; save the state in one first", path)
		}
		return repair.OpenFile(tf, path, args.lockTimeout, s.Scratch.Backups), nil
	}
	store := repair.Open(tf, config.Flags{}.With("lock-timeout", args.lockTimeout.String()), s.Scratch)
	if line := s.Dir.CommandLine; store.Hosted() {
		return nil, fmt.Errorf("tfmend does not write to the %s backend; save `%s` in a FILE, run `%s`, then `%s`",
			store.Backend, line("state", "pull"), line("mend", "state", "FILE"), line("state", "push", "FILE"))
	}
	return store, store.Unlocated
}
