package proc

import (
	"os"

	"golang.org/x/sys/unix"
)

// pipeSize is four times the usual, so that the child can go on while tfmend copies.
const pipeSize = 256 << 10

// growPipe may be refused by a limit, which costs only speed.
func growPipe(f *os.File) { _, _ = unix.FcntlInt(f.Fd(), unix.F_SETPIPE_SZ, pipeSize) }

// executable is this very program, even if its file has been replaced since.
func executable() (string, error) { return "/proc/self/exe", nil }

func setProcessName(name string) { _ = os.WriteFile("/proc/self/comm", []byte(name), 0) }
