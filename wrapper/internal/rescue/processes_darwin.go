package rescue

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

func listProcesses() (all []process, err error) {
	found, err := unix.SysctlKinfoProcSlice("kern.proc.uid", os.Geteuid())
	for _, p := range found {
		name, started := unix.ByteSliceToString(p.Proc.P_comm[:]), time.Unix(p.Proc.P_starttime.Unix())
		all = append(all, process{int(p.Proc.P_pid), int(p.Eproc.Ppid), name, started})
	}
	return all, err
}

func describeProcess(int) (invocation, error) { return invocation{}, errors.ErrUnsupported }
