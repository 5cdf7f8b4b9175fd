package state

import (
	"bytes"
	"errors"
	"io"
	"os"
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
		return notWritten{errWrittenSince}
	}
	return overwrite(f, old, data)
}

// file is the part of an [os.File] that overwrite needs.
type file interface {
	io.WriterAt
	Truncate(size int64) error
	Sync() error
}

// incompleteMark is the first byte of a state while it is written. No JSON starts so.
const incompleteMark = '!'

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
	if err := write([]byte{incompleteMark}, 0); err != nil {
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

// exitTime is how long a killed run is given to end the call that it is in,
// which may be emptying the state, and so to let go of the lock.
const exitTime = time.Second

// Blank reports whether the state is a file that holds nothing, though no run is
// busy with it. Terraform takes that for no state at all. It empties the file
// before each write, so killed is set if the last run to lock it was killed.
func (s *Store) Blank() (blank, killed bool) {
	var timeout time.Duration
	switch {
	case s.empty() && s.BackupHint() != "":
		timeout = max(exitTime, s.LockTimeout)
	case s.lockRecorded():
		timeout = exitTime
	case !s.empty():
		return false, false
	}
	f, err := os.OpenFile(s.Path, os.O_RDWR, 0)
	if err != nil {
		return s.empty(), false
	}
	defer f.Close()
	if s.awaitLock(f, timeout) != nil || !s.empty() {
		return false, false
	}
	return true, s.lockRecorded()
}

func (s *Store) empty() bool {
	info, err := os.Stat(s.Path)
	return err == nil && info.Size() == 0
}
