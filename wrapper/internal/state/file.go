package state

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"time"

	"tfmend/rules"
)

// MaxSize is the largest state that tfmend reads. Repairing one takes about
// five times its size in memory.
const MaxSize = 1 << 30

// ErrTooLarge is returned for a state over [MaxSize].
var ErrTooLarge = fmt.Errorf("it is larger than the limit of %d MiB", MaxSize>>20)

// ReadFile returns the content of a state file, which is nil only if there is no such file.
func ReadFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err == nil && info.Size() > MaxSize:
		return nil, ErrTooLarge
	}
	return os.ReadFile(path)
}

// ErrLockHeld matches the error of a write or a command that did not get the state's lock.
var ErrLockHeld = errors.New("another run holds the state lock")

var errWrittenSince = errors.New("someone else wrote it in the meantime")

// notWritten is the error of a write that certainly changed nothing.
type notWritten struct{ error }

func (e notWritten) Unwrap() error { return e.error }

// writeFile replaces a local state under Terraform's own lock. That lock is on
// the file itself, so the file is written in place: renaming another over it
// would leave a waiting Terraform holding the lock of a deleted file.
func writeFile(path string, old, data []byte, wait lockWait) error {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return notWritten{err}
	}
	// Closing releases the lock, as would closing any other descriptor on the file.
	defer f.Close() // Sync reports write errors
	if err := wait.lock(f); err != nil {
		return notWritten{err}
	}
	// Terraform honours -lock-timeout only if it can read who holds the lock.
	info, _ := json.Marshal(rules.Lock{
		ID: rand.Text(), Operation: "tfmend", Who: Me(), Created: time.Now().UTC(), Path: path,
	})
	defer os.Remove(lockInfoPath(path)) // Terraform overwrites a stale one
	if err := os.WriteFile(lockInfoPath(path), info, 0o600); err != nil {
		return notWritten{fmt.Errorf("cannot record the state lock: %w", err)}
	}

	held, err1 := f.Stat()
	named, err2 := os.Stat(path)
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

// Me is this process as Terraform writes it in a lock's Who.
func Me() string {
	name := ""
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	host, _ := os.Hostname()
	return name + "@" + host
}

func lockInfoPath(state string) string {
	dir, name := filepath.Split(state)
	return filepath.Join(dir, "."+strings.TrimPrefix(name, ".")+".lock.info")
}

// lockWait is how long to wait for a file's lock, and what ends that wait.
type lockWait struct {
	timeout     time.Duration
	interrupted <-chan struct{}
}

// lockPoll is short because Terraform holds the lock for whole commands, with
// only moments between them.
const lockPoll = 50 * time.Millisecond

func (w lockWait) lock(f *os.File) error {
	for deadline := time.Now().Add(w.timeout); ; {
		if locked, err := tryLock(f); locked || err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return ErrLockHeld
		}
		select {
		case <-w.interrupted:
			return errors.New("interrupted while waiting for the state lock")
		case <-time.After(lockPoll):
		}
	}
}
