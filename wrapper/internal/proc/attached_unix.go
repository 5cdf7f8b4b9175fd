//go:build unix

package proc

import (
	"os"

	"golang.org/x/sys/unix"
)

// firstPassed is above the descriptors that a shell script can name.
const firstPassed = 10

// passDown lets children inherit files until release is called. Unlike exec.Cmd's ExtraFiles,
// it leaves alone the descriptors that the user opened for them, as with 3<file.
func passDown(files []*os.File) (release func()) {
	var copies []int
	for _, f := range files {
		if fd, err := unix.FcntlInt(f.Fd(), unix.F_DUPFD, firstPassed); err == nil {
			copies = append(copies, fd)
		}
	}
	return func() {
		for _, fd := range copies {
			_ = unix.Close(fd)
		}
	}
}
