package state

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"
)

// notWritten is the error of a write that certainly changed nothing.
type notWritten struct{ error }

func (e notWritten) Unwrap() error { return e.error }

// writeFile replaces a local state under Terraform's own lock. That lock is on
// the file itself, so the file is written in place: renaming another over it
// would leave a waiting Terraform holding the lock of a deleted file.
func (s *Store) writeFile(old, data []byte) error {
	f, err := os.OpenFile(s.Path, os.O_RDWR, 0)
	if err != nil {
		return notWritten{err}
	}
	// Closing releases the lock, as would closing any other descriptor on the file.
	defer f.Close() // Sync reports write errors
	if err := s.lock(f); err != nil {
		return notWritten{err}
	}
	defer os.Remove(lockInfoPath(s.Path)) // Terraform overwrites a stale one

	held, err1 := f.Stat()
	named, err2 := os.Stat(s.Path)
	current, err3 := io.ReadAll(f)
	if err := errors.Join(err1, err2, err3); err != nil {
		return notWritten{err}
	}
	if !os.SameFile(held, named) || !bytes.Equal(current, old) {
		return notWritten{errOvertaken}
	}
	return overwrite(f, old, data)
}

// file is the part of an [os.File] that overwrite needs.
type file interface {
	io.WriterAt
	Truncate(size int64) error
	Sync() error
}

// tornMark is the first byte of a state while it is written. No JSON starts so.
const tornMark = '!'

// overwrite turns a file that holds old into data. A kill can end a write
// anywhere, and the new head on the old tail may well be valid JSON with wrong
// values. So the file is marked as damaged until all of it is on disk.
func overwrite(f file, old, data []byte) error {
	// JSON may end in blanks. Growing by them first means that a full disk fails
	// before any content is touched.
	growth := bytes.Repeat([]byte(" "), max(len(data)-len(old), 0))
	if _, err := f.WriteAt(growth, int64(len(old))); err != nil {
		return notWritten{errors.Join(err, f.Truncate(int64(len(old))))}
	}
	write := func(part []byte, offset int64) error {
		_, err := f.WriteAt(part, offset)
		if err != nil {
			return err
		}
		return f.Sync()
	}
	if err := write([]byte{tornMark}, 0); err != nil {
		return err
	}
	if err := f.Truncate(int64(len(data))); err != nil {
		return err
	}
	if err := write(data[1:], 1); err != nil {
		return err
	}
	return write(data[:1], 0)
}

// dyingTime is how long a killed run is given to end the call that it is in,
// which may be emptying the state, and so to let go of the lock.
const dyingTime = time.Second

// Blank reports whether the state is a file that holds nothing, though no run is
// busy with it. Terraform takes that for no state at all. It empties the file
// before each write, so torn is set if the last run to lock it was killed.
func (s *Store) Blank() (blank, torn bool) {
	var patience time.Duration
	switch {
	case s.empty() && s.BackupHint() != "":
		patience = max(dyingTime, s.LockTimeout)
	case s.lockRecorded():
		patience = dyingTime
	case !s.empty():
		return false, false
	}
	f, err := os.OpenFile(s.Path, os.O_RDWR, 0)
	if err != nil {
		return s.empty(), false
	}
	defer f.Close()
	if s.awaitLock(f, patience) != nil || !s.empty() {
		return false, false
	}
	return true, s.lockRecorded()
}

func (s *Store) empty() bool {
	info, err := os.Stat(s.Path)
	return err == nil && info.Size() == 0
}

// lockRecorded reports whether a run holds a local state's lock, or died with it.
func (s *Store) lockRecorded() bool {
	_, err := os.Stat(lockInfoPath(s.Path))
	return s.Path != "" && err == nil
}

// lockPoll is short because Terraform holds the lock for whole commands, with
// only moments between them.
const lockPoll = 50 * time.Millisecond

func (s *Store) awaitLock(f *os.File, timeout time.Duration) error {
	for deadline := time.Now().Add(timeout); ; {
		if locked, err := tryLock(f); locked || err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return errors.New("another run holds the state lock")
		}
		select {
		case <-s.Interrupted:
			return errors.New("interrupted while waiting for the state lock")
		case <-time.After(lockPoll):
		}
	}
}

func (s *Store) lock(f *os.File) error {
	if err := s.awaitLock(f, s.LockTimeout); err != nil {
		return err
	}
	// Terraform honours -lock-timeout only if it can read who holds the lock.
	info, _ := json.Marshal(Lock{ID: rand.Text(), Operation: "tfmend", Who: Me(), Created: time.Now().UTC(), Path: s.Path})
	if err := os.WriteFile(lockInfoPath(s.Path), info, 0o600); err != nil {
		_ = os.Remove(lockInfoPath(s.Path))
		return fmt.Errorf("cannot record the state lock: %w", err)
	}
	return nil
}

func lockInfoPath(state string) string {
	dir, name := filepath.Split(state)
	if name != "" && name[0] == '.' {
		name = name[1:]
	}
	return filepath.Join(dir, "."+name+".lock.info")
}
