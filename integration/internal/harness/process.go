//go:build unix

package harness

import (
	"io"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/creack/pty"
)

// patience turns a hang into a failure that shows the output so far.
const patience = 3 * time.Minute

// A Process is a running command. It leads a session and process group of its
// own, so it never meets the terminal of whoever runs the tests.
type Process struct {
	project        *Project
	cmd            *exec.Cmd
	stdin          io.Writer
	stdout, stderr transcript
	earlierCalls   int
	drained        sync.WaitGroup // output that cmd.Wait does not wait for
	done           chan struct{}
}

// Start starts a command with a pipe for each of stdin, stdout and stderr.
func (p *Project) Start(cmd *exec.Cmd) *Process {
	p.t.Helper()
	process := p.newProcess(cmd)
	cmd.Stdout, cmd.Stderr = &process.stdout, &process.stderr
	return process.startWithInput()
}

// StartMerged is Start with `2>&1`: all output is in Stdout, in written order.
func (p *Project) StartMerged(cmd *exec.Cmd) *Process {
	p.t.Helper()
	process := p.newProcess(cmd)
	cmd.Stdout, cmd.Stderr = &process.stdout, &process.stdout
	return process.startWithInput()
}

// StartOnTerminal starts a command in the foreground of a new terminal. All
// that the terminal shows is in Stdout.
func (p *Project) StartOnTerminal(cmd *exec.Cmd, columns uint16) *Process {
	p.t.Helper()
	screen, tty, err := pty.Open()
	check(p.t, err)
	defer tty.Close()
	p.t.Cleanup(func() { screen.Close() })
	check(p.t, pty.Setsize(screen, &pty.Winsize{Rows: 40, Cols: columns}))

	process := p.newProcess(cmd)
	process.stdin = screen
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	cmd.SysProcAttr.Setctty = true
	// A terminal's end of output arrives as a read error.
	process.drained.Go(func() { _, _ = io.Copy(&process.stdout, screen) })
	return process.start()
}

func (p *Project) newProcess(cmd *exec.Cmd) *Process {
	p.t.Helper()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return &Process{project: p, cmd: cmd, earlierCalls: len(p.Calls()), done: make(chan struct{})}
}

func (p *Process) startWithInput() *Process {
	p.project.t.Helper()
	stdin, err := p.cmd.StdinPipe()
	check(p.project.t, err)
	p.stdin = stdin
	return p.start()
}

func (p *Process) start() *Process {
	p.project.t.Helper()
	check(p.project.t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // the exit code is read from ProcessState
		p.drained.Wait()
		close(p.done)
	}()
	p.project.t.Cleanup(func() {
		if !p.finished() {
			_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) // it may just have ended
		}
	})
	return p
}

func (p *Process) finished() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Await returns once text has been printed.
func (p *Process) Await(text string) {
	p.project.t.Helper()
	p.AwaitNth(1, text)
}

// AwaitNth returns once text has been printed n times.
func (p *Process) AwaitNth(n int, text string) {
	p.project.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		last := p.finished() || time.Now().After(deadline)
		if strings.Count(Uncoloured(p.stdout.String()+p.stderr.String()), text) >= n {
			return
		}
		if last {
			p.project.t.Fatalf("%q was not printed %d times\n%s", text, n, p.result())
		}
	}
}

// Type writes to the command's input. On a terminal, "\x03" is Ctrl-C.
func (p *Process) Type(text string) {
	p.project.t.Helper()
	_, err := io.WriteString(p.stdin, text)
	check(p.project.t, err)
}

// Signal signals the command's own process and no other.
func (p *Process) Signal(signal syscall.Signal) {
	p.project.t.Helper()
	check(p.project.t, p.cmd.Process.Signal(signal))
}

// SignalGroup signals the command's whole process group.
func (p *Process) SignalGroup(signal syscall.Signal) {
	p.project.t.Helper()
	check(p.project.t, syscall.Kill(-p.cmd.Process.Pid, signal))
}

// Kill sends SIGKILL to the command or its whole group, which may have ended.
func (p *Process) Kill(group bool) {
	if group {
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL)
	} else {
		_ = p.cmd.Process.Kill()
	}
}

// Wait returns when the command has ended and nothing holds its output open.
// A command that died of a signal has the code -1.
func (p *Process) Wait() Result {
	p.project.t.Helper()
	select {
	case <-p.done:
	case <-time.After(patience):
		p.project.t.Fatalf("still running after %s\n%s", patience, p.result())
	}
	return p.result()
}

// slowLock is what Terraform prints if a lock takes 400 ms, as any may on a busy machine, in text or
// in JSON. Results leave it out so that two runs can be compared; Await still sees it.
var slowLock = regexp.MustCompile(`(?m)(^\{.*)?(Acquiring|Releasing) state lock\. This may take a few moments.*\n`)

func (p *Process) result() Result {
	p.project.t.Helper()
	code := -1
	if p.finished() {
		code = p.cmd.ProcessState.ExitCode()
	}
	return Result{
		Stdout: slowLock.ReplaceAllString(p.stdout.String(), ""),
		Stderr: p.stderr.String(),
		Code:   code,
		Calls:  p.project.Calls()[p.earlierCalls:],
		t:      p.project.t,
		args:   append([]string{filepath.Base(p.cmd.Path)}, p.cmd.Args[1:]...),
	}
}

// A transcript is output that can be read while it is being written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(b)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}
