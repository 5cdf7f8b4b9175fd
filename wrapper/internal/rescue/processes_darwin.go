package rescue

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func listProcesses() (all []process, err error) {
	found, err := unix.SysctlKinfoProcSlice("kern.proc.uid", os.Geteuid())
	for _, p := range found {
		all = append(all, process{int(p.Proc.P_pid), int(p.Eproc.Ppid), unix.ByteSliceToString(p.Proc.P_comm[:])})
	}
	return all, err
}

func describeProcess(int) (invocation, error) { return invocation{}, errors.ErrUnsupported }
