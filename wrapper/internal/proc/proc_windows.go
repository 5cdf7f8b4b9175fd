package proc

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// Replace stands in for exec, which Windows lacks: it runs the program on this
// process's console and waits.
func Replace(path string, args, env []string) (Exit, error) {
	signal.Notify(make(chan os.Signal, 1), stopSignals()...)
	cmd := exec.Command(path, args...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = env, os.Stdin, os.Stdout, os.Stderr
	g := startGuard(path, nil)
	defer g.dismiss()
	if err := cmd.Start(); err != nil {
		return Exit{}, err
	}
	g.watch(cmd.Process.Pid)
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return Exit{}, err
	}
	return exitOf(cmd.ProcessState), nil
}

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

func exitOf(state *os.ProcessState) Exit { return Exit{Code: state.ExitCode()} }

// Reraise does nothing: a Windows process ends with a code alone.
func (Exit) Reraise() {}

func (p *pump) open() (err error) {
	p.ourEnd, p.childEnd, err = os.Pipe()
	return err
}

func executable() (string, error) { return os.Executable() }
