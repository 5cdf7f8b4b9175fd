//go:build unix

package installer

import (
	"errors"
	"os"
	"slices"
	"syscall"
)

// tempDirVariable is the variable that os.TempDir reads.
const tempDirVariable = "TMPDIR"

// readConfig returns up to maxConfigSize bytes of a regular file, and nothing for any
// other. It may reuse buffer. It uses no os.File, whose set-up costs as much as
// reading a small file does.
func readConfig(buffer []byte, path string) []byte {
	// Without O_NONBLOCK, opening a pipe would wait for a writer.
	const flags = syscall.O_RDONLY | syscall.O_CLOEXEC | syscall.O_NONBLOCK | syscall.O_NOCTTY
	fd, err := uninterrupted(func() (int, error) { return syscall.Open(path, flags, 0) })
	if err != nil {
		return buffer[:0]
	}
	defer func() { _ = syscall.Close(fd) }()
	var info syscall.Stat_t
	_, err = uninterrupted(func() (int, error) { return 0, syscall.Fstat(fd, &info) })
	if err != nil || info.Mode&syscall.S_IFMT != syscall.S_IFREG {
		return buffer[:0]
	}
	size := int(min(info.Size, maxConfigSize))
	buffer = slices.Grow(buffer[:0], size)
	for len(buffer) < size {
		n, _ := uninterrupted(func() (int, error) { return syscall.Read(fd, buffer[len(buffer):size]) })
		if n <= 0 {
			break
		}
		buffer = buffer[:len(buffer)+n]
	}
	return buffer
}

// uninterrupted repeats a system call for as long as a signal cuts it short.
func uninterrupted(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, syscall.EINTR) {
			return n, err
		}
	}
}

// openToSync opens read-only, because a binary that is open for writing cannot
// be run ("text file busy").
func openToSync(path string) (*os.File, error) {
	return os.Open(path)
}
