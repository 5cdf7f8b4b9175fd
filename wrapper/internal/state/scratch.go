package state

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// Scratch is a private directory for the plans and variables of one recovery.
// It is beside the backups rather than the system's temporary directory so that, if
// tfmend is killed, the next run finds it at no cost and removes it.
// The directory is made when the first path is asked for.
type Scratch struct {
	Backups BackupDirs

	dir  string
	lock *flock.Flock
}

const (
	scratchDir  = "tfmend-scratch"
	scratchLock = "lock"
)

// Path returns the path for a file of this name.
func (s *Scratch) Path(name string) (string, error) {
	if s.lock == nil {
		path, err := s.Backups.keep(scratchDir, filepath.Join(rand.Text(), scratchLock), nil)
		if err != nil {
			return "", err
		}
		s.dir, s.lock = filepath.Dir(path), flock.New(path)
		if err := s.lock.Lock(); err != nil {
			return "", err
		}
	}
	return filepath.Join(s.dir, name), nil
}

// File writes a file that only its owner can read. Terraform keeps that mode
// when it writes a plan over it.
func (s *Scratch) File(name string, data []byte) (string, error) {
	path, err := s.Path(name)
	if err != nil {
		return "", err
	}
	return path, os.WriteFile(path, data, 0o600)
}

// Remove removes the directory. What it cannot, a later [Scratch.Sweep] will.
func (s *Scratch) Remove() {
	if s.lock != nil {
		_ = s.lock.Close()
		_ = os.RemoveAll(s.dir)
	}
}

// Sweep removes the scratch directories of runs that were killed.
func (s *Scratch) Sweep() {
	for _, dir := range s.Backups.list(scratchDir, "") {
		// One with no files yet may be about to be locked by its maker.
		files, _ := os.ReadDir(dir)
		lock := filepath.Join(dir, scratchLock)
		if _, err := os.Stat(lock); err != nil && olderThan(dir, time.Hour) ||
			abandoned(lock) && (len(files) > 1 || olderThan(dir, time.Minute)) {
			_ = os.RemoveAll(dir)
		}
	}
}
