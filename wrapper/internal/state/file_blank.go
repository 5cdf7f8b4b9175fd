package state

import (
	"os"
	"time"
)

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
