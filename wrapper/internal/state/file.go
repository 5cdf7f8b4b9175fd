package state

import (
	"bytes"
	"errors"
	"io"
	"os"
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
