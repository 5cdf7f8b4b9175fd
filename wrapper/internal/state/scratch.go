package state

import (
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// Scratch is a private directory for the plans and variables of one recovery.
// It is in the vault rather than the system's temporary directory so that, if
// tfmend is killed, the next run finds it at no cost and removes it.
type Scratch struct {
	dir  string
	lock *flock.Flock
}

const (
	scratchDir  = "tfmend-scratch"
	scratchLock = "lock"
)

// NewScratch makes a scratch directory.
func (v Vault) NewScratch() (*Scratch, error) {
	s := &Scratch{}
	err := v.each(scratchDir, func(parent string) (err error) {
		s.dir, err = os.MkdirTemp(parent, "")
		return err
	})
	if err != nil {
		return nil, err
	}
	s.lock = flock.New(filepath.Join(s.dir, scratchLock))
	return s, s.lock.Lock()
}

// File writes a file that only its owner can read. Terraform keeps that mode
// when it writes a plan over it.
func (s *Scratch) File(name string, data []byte) (string, error) {
	path := filepath.Join(s.dir, name)
	return path, os.WriteFile(path, data, 0o600)
}

// Remove removes the directory. What it cannot, [Vault.Sweep] will.
func (s *Scratch) Remove() {
	if s != nil {
		_ = s.lock.Close()
		_ = os.RemoveAll(s.dir)
	}
}

// Sweep removes the scratch directories of runs that were killed.
func (v Vault) Sweep() {
	for _, dir := range v.list(scratchDir, "") {
		// One with no files yet may be about to be locked by its maker.
		files, _ := os.ReadDir(dir)
		lock := filepath.Join(dir, scratchLock)
		if _, err := os.Stat(lock); err != nil && olderThan(dir, time.Hour) ||
			abandoned(lock) && (len(files) > 1 || olderThan(dir, time.Minute)) {
			_ = os.RemoveAll(dir)
		}
	}
}
