//go:build unix

package proc

import (
	"context"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// Shell returns a command that runs a script. Unless it needs the terminal it
// gets a process group of its own, and cancelling it kills the whole group.
func Shell(ctx context.Context, script string, needsTerminal bool) *exec.Cmd {
	// The script may hold a secret, so it stays out of the process list.
	c := exec.CommandContext(ctx, "/bin/sh", "-c", `eval "$TFMEND_SCRIPT"`)
	c.Env = []string{"TFMEND_SCRIPT=" + script}
	if !needsTerminal {
		c.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		c.Cancel = func() error { return syscall.Kill(-c.Process.Pid, syscall.SIGKILL) }
	}
	return c
}

func stopSignals() []os.Signal {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGQUIT}
	// Under nohup the child must inherit the ignoring, which a handler would undo.
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	return signals
}

// surviveClosedPipes makes a write to a closed stdout an error rather than death.
func surviveClosedPipes() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

// inherited opens a descriptor that this process was started with, and keeps it from its children.
func inherited(fd int) *os.File {
	syscall.CloseOnExec(fd)
	return os.NewFile(uintptr(fd), "pipe")
}

// openChannel makes a pty if it stands in for a terminal, since Terraform wraps its text to the
// width of what it writes to, and otherwise a pipe. The pty follows the terminal's size until release is called.
func openChannel(like *os.File) (ourEnd, childEnd *os.File, release func(), err error) {
	if like != nil && term.IsTerminal(int(like.Fd())) {
		if ourEnd, childEnd, err = pty.Open(); err == nil {
			// Raw, so that only the real terminal translates line ends.
			_, err = term.MakeRaw(int(childEnd.Fd()))
			return ourEnd, childEnd, followSize(like, ourEnd), err
		}
	}
	if ourEnd, childEnd, err = os.Pipe(); err == nil {
		growPipe(ourEnd)
	}
	return ourEnd, childEnd, func() {}, err
}

func followSize(terminal, follower *os.File) (stop func()) {
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	// Without a size Terraform wraps at its default width.
	_ = pty.InheritSize(terminal, follower)
	go func() {
		for range resized {
			_ = pty.InheritSize(terminal, follower)
		}
	}()
	return func() {
		signal.Stop(resized)
		close(resized)
	}
}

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
