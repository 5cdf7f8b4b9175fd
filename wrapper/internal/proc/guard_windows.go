package proc

import (
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

// A guard keeps a command from outliving a killed tfmend. It holds the command
// in a job object whose only handle is tfmend's. Windows closes that handle when
// tfmend dies, and then ends the command and every process that it started.
//
// A nil guard does nothing: where the system refuses a job, the command still runs.
type guard struct{ job windows.Handle }

func startGuard(string, []*pump, ...*os.File) *guard {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil
	}
	g := &guard{job}
	g.limit(windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE)
	return g
}

// limit replaces the job's limits. A process that asks to leave the job, as a
// daemon may, is always let go; otherwise it would fail to start.
func (g *guard) limit(flags uint32) {
	var info windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	info.BasicLimitInformation.LimitFlags = flags | windows.JOB_OBJECT_LIMIT_BREAKAWAY_OK
	setJobLimits(g.job, uintptr(unsafe.Pointer(&info)), uint32(unsafe.Sizeof(info)))
}

// setJobLimits takes a pointer as a number, as the system call does. The
// directive keeps what it points to alive and in place until the call returns.
//
//go:uintptrescapes
func setJobLimits(job windows.Handle, info uintptr, size uint32) {
	_, _ = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation, info, size)
}

// watch puts a command that has just started into the job.
func (g *guard) watch(pid int) {
	if g == nil {
		return
	}
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, uint32(pid))
	if err != nil {
		return
	}
	defer func() { _ = windows.CloseHandle(process) }()
	_ = windows.AssignProcessToJobObject(g.job, process)
}

// sawSignal is always true: a console event reaches every process on the
// console, and none can be sent to a single one.
func (*guard) sawSignal() bool { return true }

// dismiss is called once the command has ended by itself. What it left in the
// background, such as a provisioner's tunnel, lives on as it would without tfmend.
func (g *guard) dismiss() {
	if g != nil {
		g.limit(0)
		_ = windows.CloseHandle(g.job)
	}
}

// ServeGuard returns false, because a guard needs no process of its own here.
func ServeGuard() bool { return false }
