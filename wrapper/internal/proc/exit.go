package proc

import (
	"os"
	"os/signal"
	"syscall"
	"time"
)

// Exit is how a process ended.
type Exit struct {
	Code   int
	signal os.Signal // that killed it, if one did; on Windows none does
}

func exitOf(state *os.ProcessState) Exit {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return Exit{Code: 128 + int(status.Signal()), signal: status.Signal()}
	}
	return Exit{Code: state.ExitCode()}
}

// Reraise ends this process by the signal that killed the child, if one did, so
// that the caller sees the same status. Go would answer other signals with a
// stack dump; for those it returns, and Code is the shell's 128 + n.
func (e Exit) Reraise() {
	switch e.signal {
	case syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGKILL:
		signal.Reset(e.signal)
		self, _ := os.FindProcess(os.Getpid()) // it exists
		_ = self.Signal(e.signal)
		time.Sleep(time.Second) // another thread may be the one to take it
	}
}
