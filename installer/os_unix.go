//go:build unix

package installer

import (
	"os"
	"syscall"
)

// tempDirVariable is the variable that os.TempDir reads.
const tempDirVariable = "TMPDIR"

// openQuickly opens a regular file for reading. os.Open would also offer it to
// the network poller, which doubles the system calls spent on a small file.
func openQuickly(path string) (*os.File, error) {
	for {
		fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
		if err == nil {
			return os.NewFile(uintptr(fd), path), nil
		}
		if err != syscall.EINTR {
			return nil, err
		}
	}
}

// exists follows links. Each start asks about dozens of files that are not
// there, and this does so without making an error value for each.
func exists(path string) bool {
	var info syscall.Stat_t
	for {
		if err := syscall.Stat(path, &info); err != syscall.EINTR {
			return err == nil
		}
	}
}

// openToSync opens read-only, because a binary that is open for writing cannot
// be run ("text file busy").
func openToSync(path string) (*os.File, error) {
	return os.Open(path)
}
