// Package repair edits a state that a provider has damaged or that a failed apply has left wrong. Only it
// and package rescue write a state. It prints nothing: it returns what it did.
package repair

import (
	"errors"
	"fmt"
	"time"

	"tfmend/rules"
	"tfmend/wrapper/internal/cmdline"
	"tfmend/wrapper/internal/rescue"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/tfcli"
)

// Keeper looks after one state.
type Keeper struct {
	state.Location

	store *state.Store
	tf    *tfcli.Client
	// lost is set if the state could not be located.
	lost error
	// unreadable and unwritable are set if the user's flags rule that out.
	unreadable, unwritable error
}

// Open returns the keeper of the state that a command with these flags works on.
// If it cannot tell where that is, see [Keeper.Err].
func Open(tf *tfcli.Client, flags cmdline.Flags, scratch *state.Scratch) *Keeper {
	location, err := state.Locate(tf.Dir.Root, tf.Dir.Data, tf.Workspace, flags.Value("state"))
	timeout, _ := time.ParseDuration(flags.Value("lock-timeout")) // Terraform's default is 0 too
	k := &Keeper{Location: location, tf: tf, lost: err, unreadable: err, store: &state.Store{
		Location:    location,
		Depot:       scratch.Depot,
		Terraform:   tf,
		LockTimeout: timeout,
		Interrupted: tf.Supervisor.Context().Done(),
		Encrypted:   tf.Encrypts,
		Seal:        func(plain []byte) ([]byte, error) { return seal(tf, scratch, plain) },
	}}
	if location.Path != "" && flags.Value("state") != "" {
		// Terraform's state commands would take the default file and not that of -state, so
		// they are ruled out. Only an encrypted file needs them.
		k.store.Terraform = outOfReach{errors.New("an encrypted state cannot be reached through -state")}
	}
	if out := flags.Value("state-out"); location.Path != "" && out != "" && tf.Dir.Path(out) != location.Path {
		k.unreadable = errors.New("-state-out splits the state over two files")
	}
	if !flags.Bool("lock", true) {
		k.unwritable = errors.New("-lock=false is set, and tfmend writes state only under the lock")
	}
	return k
}

// Err returns why the state could not be located, or nil.
func (k *Keeper) Err() error { return k.lost }

// Rescuer returns the means to rescue this state.
func (k *Keeper) Rescuer(announce func(format string, args ...any)) *rescue.Rescuer {
	return rescue.New(k.tf, k.store, k.Read, k.unwritable, announce)
}

// These are the names by which package recovery knows two of package rescue's types.
type (
	Leftover = rescue.Unfinished
	Holder   = rescue.Holder
)

// CheckPlace fails unless Terraform's state commands still reach the state that a run worked on. Someone
// may have run init with another backend, before the apply of a saved plan or during any command.
func (k *Keeper) CheckPlace(worked state.Location) error {
	now, err := state.Locate(k.tf.Dir.Root, k.tf.Dir.Data, k.Workspace, "")
	if err != nil {
		return fmt.Errorf("cannot tell which backend is in use: %w", err)
	}
	return worked.CheckSame(now)
}

// OpenFile returns the keeper of a state file, whatever the directory's backend is.
func OpenFile(tf *tfcli.Client, path string, lockTimeout time.Duration, depot state.Depot) *Keeper {
	location := state.Location{Backend: "local", Path: path}
	return &Keeper{Location: location, tf: tf, store: &state.Store{
		Location: location,
		Depot:    depot,
		Terraform: outOfReach{errors.New("it is encrypted; " +
			"run the command without FILE, in the directory whose state it is")},
		LockTimeout: lockTimeout,
		Interrupted: tf.Supervisor.Context().Done(),
		Encrypted:   func() bool { return false },
	}}
}

// outOfReach stands for a Terraform that cannot be used, and says why.
type outOfReach struct{ why error }

func (o outOfReach) Pull() ([]byte, error)             { return nil, o.why }
func (o outOfReach) Push([]byte) (state.Pushed, error) { return state.Pushed{}, o.why }
func (o outOfReach) AwaitLock(time.Duration) error     { return o.why }

// Read reads the state, without the lock.
func (k *Keeper) Read() (*state.Snapshot, error) {
	if k.unreadable != nil {
		return nil, k.unreadable
	}
	snap, err := k.store.Read()
	if err != nil {
		return nil, fmt.Errorf("%s: %w%s", k.Location, err, k.BackupHint())
	}
	return snap, nil
}

// Save writes the edits that were made to snap, and returns the path of the
// backup. It fails if someone else has written since snap was read.
func (k *Keeper) Save(snap *state.Snapshot) (backup string, err error) {
	if k.unwritable != nil {
		return "", k.unwritable
	}
	return k.store.Write(snap, snap.Bytes())
}

// ReadBack returns the state that was just saved, with the serial that it got.
func (k *Keeper) ReadBack(saved *rules.State) (*state.Snapshot, error) {
	return k.store.ReadBack(saved)
}

// Undo restores the backup of tfmend's last write, and returns that backup's path.
func (k *Keeper) Undo() (string, error) { return k.store.Undo() }

// SurelyClean reports whether a quick look proves that there is nothing to mend.
func (k *Keeper) SurelyClean() bool { return k.store.SurelyClean() }

// Blank reports whether the state is an empty file, and whether a killed run left it so.
func (k *Keeper) Blank() (blank, torn bool) { return k.store.Blank() }

// BackupHint names the last backup of a local state, to end a message with.
func (k *Keeper) BackupHint() string { return k.store.BackupHint() }

// OpenJournal notes what an apply from this state may have to roll back.
func (k *Keeper) OpenJournal(before *rules.State) (*state.Journal, error) {
	return k.store.OpenJournal(before)
}

// FindDamage edits snap by the rules in force, given the errors of a run, if any.
// It also makes the roll-backs that killed runs still owe, and returns their journals.
func (k *Keeper) FindDamage(
	snap *state.Snapshot, set rules.Set, errs []rules.Diagnostic,
) (edits []rules.Edit, owed []*state.Journal) {
	if set.On(rules.FailedUpdate) {
		owed = k.store.Journals(snap.State)
	}
	return append(Replay(snap, owed), set.Mend(snap.State, errs)...), owed
}

// Replay edits snap as the journals ask.
func Replay(snap *state.Snapshot, journals []*state.Journal) (edits []rules.Edit) {
	for _, j := range journals {
		edits = append(edits, snap.RollBackReleases(j.Releases)...)
	}
	return edits
}
