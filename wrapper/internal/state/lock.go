package state

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"time"

	"tfmend/rules"
)

// ProbeOperation is the operation of the lock that tfmend asks for to learn who holds the state.
const ProbeOperation = "untaint"

// Me is this process as Terraform writes it in a lock's Who.
func Me() string {
	name := ""
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	host, _ := os.Hostname()
	return name + "@" + host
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
	info, _ := json.Marshal(rules.Lock{
		ID: rand.Text(), Operation: "tfmend", Who: Me(), Created: time.Now().UTC(), Path: s.Path,
	})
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
