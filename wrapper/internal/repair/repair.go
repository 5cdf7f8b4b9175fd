// Package repair edits a state that says something false, so that the next plan is right.
//
// Terraform stores whatever a provider returns, even with an error. So a state can hold an identity that makes every
// later plan fail, hold the new values of an update that never happened, or lack an object that a provider called
// gone when it was only refused. Package rules knows each such fault and its edit. This package applies them:
//
//   - [FindDamage] edits what the state itself shows to be wrong, before any command, and makes the roll-backs that a
//     killed run left undone.
//   - [Damage] edits what a failed apply did wrong, by comparing the state with the one that the apply started from.
//
// Edits are made to a snapshot in memory, so that they can be shown without being stored. [Save] then stores them in
// one write. Only this package and rescue write a state. It prints nothing: it returns what it did.
package repair

import (
	"errors"
	"time"

	"tfmend/rules"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/tfcli"
)

// Open returns the state that a command with these flags works on.
// If it cannot tell where that is, [state.Store.Unlocated] says why.
func Open(tf *tfcli.Client, flags config.Flags, scratch *state.Scratch) *state.Store {
	s := &state.Store{
		Backups:     scratch.Backups,
		Terraform:   tf,
		Interrupted: tf.Supervisor.Context().Done(),
		Encrypted:   tf.Encrypts,
		Encrypt:     func(plain []byte) ([]byte, error) { return encrypt(tf, scratch, plain) },
	}
	s.Location, s.Unlocated = state.Locate(tf.Dir.Root, tf.Dir.Data, tf.Workspace, flags.Value("state"))
	s.LockTimeout, _ = time.ParseDuration(flags.Value("lock-timeout")) // Terraform's default is 0 too
	if s.Path != "" && flags.Value("state") != "" {
		s.Undecryptable = errors.New("an encrypted state cannot be reached through -state")
	}
	if out := flags.Value("state-out"); s.Path != "" && out != "" && tf.Dir.Path(out) != s.Path {
		s.Unreadable = errors.New("-state-out splits the state over two files")
	}
	if !flags.Bool("lock", true) {
		s.Unwritable = errors.New("-lock=false is set, and tfmend writes state only under the lock")
	}
	return s
}

// OpenFile returns a state file, whatever the directory's backend is.
func OpenFile(tf *tfcli.Client, path string, lockTimeout time.Duration, backups state.BackupDirs) *state.Store {
	return &state.Store{
		Location:      state.Location{Backend: "local", Path: path},
		Backups:       backups,
		LockTimeout:   lockTimeout,
		Interrupted:   tf.Supervisor.Context().Done(),
		Undecryptable: errors.New("it is encrypted; run the command without FILE, in the directory whose state it is"),
	}
}

// FindDamage edits snap by the rules in force, given the errors of a run, if any.
// It also makes the roll-backs that killed runs left undone, and returns their journals.
func FindDamage(
	s *state.Store, snap *state.Snapshot, set rules.Set, errs []rules.Diagnostic,
) (edits []rules.Edit, journals []*state.Journal) {
	if set.On(rules.FailedUpdate) {
		journals = state.Journals(s, snap.State)
	}
	return append(Replay(snap, journals), set.Repair(snap.State, errs)...), journals
}

// Replay edits snap as the journals ask.
func Replay(snap *state.Snapshot, journals []*state.Journal) (edits []rules.Edit) {
	for _, j := range journals {
		edits = append(edits, rules.RollBackReleases(snap.State, j.Releases)...)
	}
	return edits
}

// Save writes the edits that were made to snap, and returns the path of the
// backup. It fails if someone else has written since snap was read.
func Save(s *state.Store, snap *state.Snapshot) (backup string, err error) {
	return s.Write(snap, snap.Bytes())
}

// Undo restores the backup of tfmend's last write, and returns that backup's path.
func Undo(s *state.Store) (string, error) { return s.Undo() }
