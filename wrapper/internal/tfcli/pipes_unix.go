//go:build unix

package tfcli

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// ReadsOnce reports whether a second run would not get the same from a file. That
// goes for a regular file behind a descriptor too: tfmend's own calls
// have another stdin, and on macOS such a file is read on from where it was left.
func ReadsOnce(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir() && path != os.DevNull &&
		(!info.Mode().IsRegular() || path == "/dev/stdin" || descriptorIn(path) >= 0)
}

// descriptorIn returns the number in a path such as /dev/fd/63, or -1.
func descriptorIn(path string) int {
	fd, err := strconv.Atoi(strings.TrimPrefix(strings.TrimPrefix(path, "/dev/fd/"), "/proc/self/fd/"))
	if err != nil || !strings.HasPrefix(path, "/") {
		return -1
	}
	return fd
}

// refill puts a new pipe behind a descriptor that children inherit. Where the
// user gave a descriptor it is that one, so that Terraform's messages name the same path.
func (h *piped) refill() error {
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	defer r.Close()
	go func() {
		// The write ends early when the next refill closes a pipe that was never read.
		_, _ = w.Write(h.content)
		_ = w.Close()
	}()
	if h.file == nil {
		fd := descriptorIn(h.given)
		if h.path = h.given; fd <= unix.Stderr {
			if fd, err = unix.Dup(int(r.Fd())); err != nil {
				return err
			}
			h.path = fmt.Sprint("/dev/fd/", fd)
		}
		h.file = os.NewFile(uintptr(fd), h.given)
		// Terraform tells a file's syntax by its name.
		if strings.HasSuffix(h.given, ".json") {
			target := h.path
			if h.path, err = h.scratch(fmt.Sprint("pipe-", fd, ".json")); err != nil {
				return err
			}
			if err := os.Symlink(target, h.path); err != nil {
				return err
			}
		}
	}
	return unix.Dup2(int(r.Fd()), int(h.file.Fd()))
}
