//go:build unix

package state

import (
	"errors"
	"os"
	"syscall"
)

// tryLock takes the lock that Terraform takes: fcntl, on the whole file. The
// flock that lock libraries use would not exclude it.
func tryLock(f *os.File) (bool, error) {
	err := syscall.FcntlFlock(f.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK})
	if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EACCES) {
		return false, nil
	}
	return err == nil, err
}
