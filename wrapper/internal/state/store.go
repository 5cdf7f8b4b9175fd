// Package state finds a root module's state, reads it, and writes it safely.
//
// A [Location] is where the state is: a file, or a workspace of the backend that `terraform init` recorded. A [Store]
// reads and writes it. Every write is backed up first, is made under the backend's lock, and fails if someone else
// has written since the state was read. How depends on where it is:
//
//   - A local file is locked as Terraform locks it, compared with what was read, and overwritten in place (file.go).
//     No Terraform is needed for that.
//   - Any other state goes through `terraform state push`, with the serial after the one that was read. Terraform
//     refuses that if the serial is taken. It checks nothing if the stored state is empty, so push.go does.
//
// The backups are in [BackupDirs], along with all else that must outlive a process: a [Journal] of Helm releases for
// the roll-back after a kill, a rescue's records, and each run's [Scratch] directory.
//
// This package is only the mechanism. Packages repair and rescue decide what to write, and alone call the methods
// that do.
package state

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/tidwall/sjson"

	"tfmend/internal/tfstate"
)

// Store is one state.
type Store struct {
	Location
	Backups   BackupDirs
	Terraform Terraform
	// LockTimeout is how long to wait for the lock.
	LockTimeout time.Duration
	// Interrupted ends that wait.
	Interrupted <-chan struct{}
	// Encrypted reports whether OpenTofu encrypts a remote state.
	Encrypted func() bool
	// Encrypt encrypts a state as OpenTofu would store it.
	Encrypt func(state []byte) ([]byte, error)

	// Unlocated is why the Location is not known, or nil.
	Unlocated error
	// Unreadable and Unwritable are set if the user's flags rule that out.
	Unreadable, Unwritable error
	// Undecryptable is set for a file that Terraform's state commands would not use.
	// Only an encrypted one and a rescue need them.
	Undecryptable error
}

// Read reads the state. Like `terraform state pull`, it takes no lock.
func (s *Store) Read() (*Snapshot, error) {
	if err := cmp.Or(s.Unlocated, s.Unreadable); err != nil {
		return nil, err
	}
	snap, err := s.read()
	if err != nil {
		return nil, fmt.Errorf("%s: %w%s", s.Location, err, s.BackupHint())
	}
	return snap, nil
}

func (s *Store) read() (*Snapshot, error) {
	if s.Path == "" {
		return pull(s.Terraform)
	}
	data, err := ReadFile(s.Path)
	if err != nil {
		return nil, err
	}
	content, err := Parse(data)
	if !errors.Is(err, tfstate.ErrEncrypted) {
		return &Snapshot{State: content, stored: data}, err
	}
	if s.Undecryptable != nil {
		return nil, s.Undecryptable
	}
	decrypted, err := pull(s.Terraform)
	if err != nil {
		return nil, err
	}
	return &Snapshot{State: decrypted.State, stored: data, encrypted: true}, nil
}

// SurelyClean reports whether a quick scan proves that there is nothing to
// repair. Only a local file allows one. Any trouble is left for Read to name.
func (s *Store) SurelyClean() bool {
	if s.Path == "" || len(s.Backups.list(s.key(nil), journalSuffix)) > 0 {
		return false
	}
	f, err := os.Open(s.Path)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	defer f.Close() // it was only read
	if info, err := f.Stat(); err != nil || info.Size() > MaxSize {
		return false
	}
	suspect, err := tfstate.Scan(f)
	return err == nil && !suspect
}

// exitTime is how long a killed run is given to end the call that it is in,
// which may be emptying the state, and so to let go of the lock.
const exitTime = time.Second

// Blank reports whether the state is a file that holds nothing, though no run is
// busy with it. Terraform takes that for no state at all. It empties the file
// before each write, so killed is set if the last run to lock it was killed.
func (s *Store) Blank() (blank, killed bool) {
	empty := func() bool {
		info, err := os.Stat(s.Path)
		return err == nil && info.Size() == 0
	}
	// The lock's description is there while a run holds the lock, and stays if it dies with it.
	lockRecorded := func() bool {
		_, err := os.Stat(lockInfoPath(s.Path))
		return s.Path != "" && err == nil
	}
	wait := lockWait{interrupted: s.Interrupted}
	switch {
	case empty() && s.BackupHint() != "":
		wait.timeout = max(exitTime, s.LockTimeout)
	case lockRecorded():
		wait.timeout = exitTime
	case !empty():
		return false, false
	}
	f, err := os.OpenFile(s.Path, os.O_RDWR, 0)
	if err != nil {
		return empty(), false
	}
	defer f.Close()
	if wait.lock(f) != nil || !empty() {
		return false, false
	}
	return true, lockRecorded()
}

// Write replaces the state that was read as old with data, one serial later.
// It returns the path of the backup. old is spent afterwards: read again.
func (s *Store) Write(old *Snapshot, data []byte) (backup string, err error) {
	if s.Unwritable != nil {
		return "", s.Unwritable
	}
	if data, err = sjson.SetBytes(data, "serial", old.Serial+1); err != nil {
		return "", err
	}
	if next, err := Parse(data); err != nil || next == nil || next.Lineage != old.Lineage {
		return "", errors.New("the edited state is not valid")
	}
	if backup, err = s.BackUp(old, data); err != nil {
		return "", fmt.Errorf("cannot back it up: %w", err)
	}
	if s.Path == "" || old.encrypted {
		err = pushWhenFree(s.Terraform, old, data, s.LockTimeout)
	} else {
		err = writeFile(s.Path, old.stored, data, lockWait{s.LockTimeout, s.Interrupted})
	}
	if errors.As(err, new(notWritten)) {
		_ = os.Remove(backup) // or refused writes would push out real backups
		return "", err
	}
	s.Backups.prune()
	return backup, err
}

// ReadBack returns the state that [Store.Write] has just stored, as the backend
// has it: a push stores another serial than it was given.
func (s *Store) ReadBack(written *tfstate.State) (*Snapshot, error) {
	now, err := s.read()
	if err == nil && (now.State == nil || !SameContent(now.State, written)) {
		err = errWrittenSince
	}
	return now, err
}

// BackUp keeps a copy of a state that is about to be replaced with next. It is encrypted if the state is.
func (s *Store) BackUp(old *Snapshot, next []byte) (path string, err error) {
	data := old.stored
	if s.Path == "" && s.Encrypted() {
		if data, err = s.Encrypt(data); err != nil {
			return "", fmt.Errorf("the state is encrypted, and a backup of it cannot be: %w", err)
		}
	}
	return s.Backups.keep(s.key(old.State), time.Now().UTC().Format(backupTime)+"_"+digest(next)+backupSuffix, data)
}

// Undo restores the backup of tfmend's last write, unless the state has changed since.
func (s *Store) Undo() (restored string, err error) {
	now, err := s.Read()
	if err != nil {
		return "", fmt.Errorf("cannot read %w", err)
	}
	backups := s.Backups.backups(s.key(now.State))
	if len(backups) == 0 {
		return "", fmt.Errorf("there is no backup of %s", s.Location)
	}
	if now.State == nil {
		return "", fmt.Errorf("%s is empty or gone%s", s.Location, s.BackupHint())
	}
	// The newest backup may be that of a write that then failed, so each is compared with the current state.
	current := digest(now.Bytes())
	for _, b := range backups {
		if b.replacedBy != current {
			continue
		}
		data, err := os.ReadFile(b.path)
		if err != nil {
			return "", err
		}
		if _, err := tfstate.Parse(data); err != nil {
			return "", fmt.Errorf("cannot restore %s: %w", b.path, err)
		}
		_, err = s.Write(now, data)
		return b.path, err
	}
	return "", fmt.Errorf("the state has changed since tfmend wrote it, and undoing would lose that change; "+
		"the last backup is %s", backups[0].path)
}

// BackupHint names the last backup of a local file, tfmend's or Terraform's, to
// end a message with.
func (s *Store) BackupHint() string {
	if s.Path == "" {
		return ""
	}
	var last backup
	if backups := s.Backups.backups(s.key(nil)); len(backups) > 0 {
		last = backups[0]
	}
	if info, err := os.Stat(s.Path + ".backup"); err == nil && info.Size() > 0 && info.ModTime().After(last.made) {
		last.path = s.Path + ".backup"
	}
	if last.path == "" {
		return ""
	}
	return fmt.Sprintf("; its last backup is %s, which you can copy over it if nothing was applied since", last.path)
}

// key names the state in the backup directory. A file is known by its path, which still
// works when it is damaged; a remote state by its lineage, which is the same
// from every checkout.
func (s *Store) key(content *tfstate.State) string {
	name := s.Path
	if name == "" && content != nil {
		name = s.Workspace + "\x00" + content.Lineage
	}
	return Fingerprint([]byte(name))
}
