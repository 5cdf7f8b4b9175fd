package proc

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"syscall"
)

// Shell returns a command that runs a script.
func Shell(ctx context.Context, script string, _ bool) *exec.Cmd {
	c := exec.CommandContext(ctx, cmp.Or(os.Getenv("COMSPEC"), "cmd.exe"))
	// cmd.exe does not read its arguments by the rules Go quotes them with.
	c.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd.exe /d /s /c "` + script + `"`}
	return c
}

func stopSignals() []os.Signal { return []os.Signal{os.Interrupt, syscall.SIGTERM} }

func surviveClosedPipes() {}

func inherited(fd int) *os.File { return os.NewFile(uintptr(fd), "pipe") }

func executable() (string, error) { return os.Executable() }

func openChannel(*os.File) (ourEnd, childEnd *os.File, release func(), err error) {
	ourEnd, childEnd, err = os.Pipe()
	return ourEnd, childEnd, func() {}, err
}

// passDown has nothing to do, as there are no sidecars here.
func passDown([]*os.File) (release func()) { return func() {} }
