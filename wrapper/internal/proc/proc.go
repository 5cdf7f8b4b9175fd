// Package proc runs Terraform so that it gets the terminal and the signals it would have got without a wrapper.
//
// Terraform stops gracefully at one interrupt, and abandons its work at the second. So a signal must reach
// it exactly once, and it must not lose its output when tfmend dies. A [Supervisor] receives tfmend's signals
// and runs each child. A pump copies each of the child's streams, through a pty if the user has a terminal.
//
// Two kinds of process can outlive a killed tfmend. A guard sits beside each child, to interrupt it and carry
// its output. A [Sidecar] goes on serving Terraform its providers or its credentials until it has ended.
package proc

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"
)

// Command is a process to run.
type Command struct {
	Path      string
	Args, Env []string
	// Stdin is inherited if it is a file. If nil, the process has no input.
	Stdin io.Reader
	// If Stderr.To is nil both streams go to Stdout through one channel, which
	// is the only way to keep their order.
	Stdout, Stderr Output
	OnInterrupt    Policy
	// Gate may be nil.
	Gate *Gate
	// Until may be nil. Once it is done, the command is interrupted.
	Until context.Context
}

// Policy says what an interrupt means to a command.
type Policy int

const (
	// Forward lets the command see each signal once. It does not start after one.
	Forward Policy = iota
	// Kill is for a command that only reads, and may not listen for signals.
	Kill
	// Finish is for one that puts things in order, and so starts even after an
	// interrupt. It sees later signals, and is killed soon after the second.
	Finish
)

// ErrInterrupted is returned for a command that an interrupt kept from running.
var ErrInterrupted = errors.New("interrupted")

// Supervisor runs commands, and receives this process's signals.
type Supervisor struct {
	ctx    context.Context
	cancel context.CancelFunc

	mu      sync.Mutex
	running []*child
	// signals counts the interrupts so far, and waiting holds what the next one cancels.
	signals int
	waiting []context.CancelFunc
	// lifelines are those of the sidecars. Each guard holds them open.
	lifelines []*os.File
}

type child struct {
	process *os.Process
	policy  Policy
	guard   *guard
}

// NewSupervisor starts to receive signals. From then on they no longer end
// this process.
func NewSupervisor() *Supervisor {
	s := &Supervisor{}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, stopSignals()...)
	surviveClosedPipes()
	go func() {
		for sig := range signals {
			s.deliver(sig, true)
		}
	}()
	return s
}

// Context is done after the first interrupt.
func (s *Supervisor) Context() context.Context { return s.ctx }

// Interrupted reports whether there has been an interrupt.
func (s *Supervisor) Interrupted() bool { return s.ctx.Err() != nil }

// Abandoned reports whether there has been a second interrupt, after which
// nothing more is put in order.
func (s *Supervisor) Abandoned() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.signals > 1
}

// UntilNextInterrupt returns a context for work that may start after an interrupt.
func (s *Supervisor) UntilNextInterrupt() context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	ctx, cancel := context.WithCancel(context.Background())
	s.waiting = append(s.waiting, cancel)
	return ctx
}

// Interrupt asks the running command to stop gracefully, unless it was asked
// already: a second request would make Terraform abandon its work.
func (s *Supervisor) Interrupt() {
	if !s.Interrupted() {
		s.deliver(os.Interrupt, false)
	}
}

func (s *Supervisor) deliver(sig os.Signal, maybeShared bool) {
	s.cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.signals++
	for _, cancel := range s.waiting {
		cancel()
	}
	s.waiting = nil
	// Signalling fails only if the process has just ended.
	for _, c := range s.running {
		switch {
		case c.policy == Kill:
			_ = c.process.Kill()
		case !maybeShared || !c.guard.sawSignal():
			_ = c.process.Signal(sig)
		}
		if c.policy == Finish && s.signals > 1 {
			killSoon(c.process)
		}
	}
}

// Run runs a command to its end and copies all its output.
func (s *Supervisor) Run(c Command) (Exit, error) {
	cmd := exec.Command(c.Path, c.Args...)
	cmd.Env, cmd.Stdin = c.Env, c.Stdin
	var pumps []*pump
	for _, out := range []Output{c.Stdout, c.Stderr} {
		if out.To == nil {
			continue
		}
		p, err := openPump(c.Gate.hold(out))
		if err != nil {
			return Exit{}, err
		}
		defer p.drain()
		pumps = append(pumps, p)
	}
	cmd.Stdout, cmd.Stderr = pumps[0].childEnd, pumps[len(pumps)-1].childEnd

	s.mu.Lock()
	g := startGuard(c.Path, pumps, s.lifelines...)
	s.mu.Unlock()
	defer g.dismiss()
	if err := s.start(cmd, c.OnInterrupt, g, pumps); err != nil {
		return Exit{}, err
	}
	go func() {
		if c.Gate != nil && !c.Gate.passes() {
			s.askToStop(cmd.Process)
		}
	}()
	if c.Until != nil {
		defer context.AfterFunc(c.Until, func() { s.insist(cmd.Process) })()
	}
	return s.wait(cmd)
}

// RunAttached runs a program on this process's own streams, so that it has the very terminal, and
// passes signals on as [Supervisor.Run] does. If copyTo is not nil, it also gets what goes to stderr.
func (s *Supervisor) RunAttached(path string, args, env []string, copyTo io.Writer) (Exit, error) {
	cmd := exec.Command(path, args...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = env, os.Stdin, os.Stdout, os.Stderr
	var pumps []*pump
	if copyTo != nil {
		p, err := openPump(Output{To: io.MultiWriter(copyTo, os.Stderr), Like: os.Stderr})
		if err != nil {
			return Exit{}, err
		}
		defer p.drain()
		pumps, cmd.Stderr = append(pumps, p), p.childEnd
	}
	g := startGuard(path, pumps)
	defer g.dismiss()

	// A guard with no output to copy cannot tell when the program ends, so the program holds the lifelines itself.
	s.mu.Lock()
	release := passDown(s.lifelines)
	s.mu.Unlock()
	err := s.start(cmd, Forward, g, pumps)
	release()
	if err != nil {
		return Exit{}, err
	}
	return s.wait(cmd)
}

// Replace turns this process into another program, and returns only on failure. Windows
// cannot, so there it runs the program on this process's console and waits.
func Replace(path string, args, env []string) (Exit, error) {
	if runtime.GOOS == "windows" {
		return NewSupervisor().RunAttached(path, args, env, nil)
	}
	return Exit{}, syscall.Exec(path, append([]string{path}, args...), env)
}

// StartSidecar starts the named service, which [ServeSidecar] must provide. It has this process's
// environment and stdin, and no output. It fails on Windows, where nothing outlives a killed tfmend.
// The given files become the sidecar's, and are closed here.
func (s *Supervisor) StartSidecar(name string, given ...*os.File) (*Sidecar, error) {
	c, err := startSidecar(name, given)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lifelines = append(s.lifelines, c.lifeline)
	c.forget = func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.lifelines = slices.DeleteFunc(s.lifelines, func(f *os.File) bool { return f == c.lifeline })
	}
	return c, nil
}

// start shows no output until the guard knows the process, so that whoever kills tfmend
// at the sight of it finds the guard ready.
func (s *Supervisor) start(cmd *exec.Cmd, policy Policy, g *guard, pumps []*pump) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := ErrInterrupted
	if !s.Interrupted() || policy == Finish {
		err = cmd.Start()
	}
	if err == nil {
		g.watch(cmd.Process.Pid)
		s.running = append(s.running, &child{cmd.Process, policy, g})
	}
	for _, p := range pumps {
		go p.copy()
	}
	return err
}

// wait returns how a started command ends. From then on it gets no signals.
func (s *Supervisor) wait(cmd *exec.Cmd) (Exit, error) {
	err := cmd.Wait()
	s.mu.Lock()
	s.running = slices.DeleteFunc(s.running, func(c *child) bool { return c.process == cmd.Process })
	s.mu.Unlock()
	if cmd.ProcessState == nil {
		return Exit{}, err
	}
	return exitOf(cmd.ProcessState), nil
}

// askToStop interrupts a process, unless the user has: a second request would make Terraform abandon its work.
func (s *Supervisor) askToStop(process *os.Process) {
	if !s.Interrupted() {
		_ = process.Signal(os.Interrupt) // it may have ended
	}
}

// insistAfter is how long a command that is no longer wanted gets to stop gracefully.
const insistAfter = 20 * time.Second

// insist asks a process to stop, and in time does so again. Terraform then gives up its work.
func (s *Supervisor) insist(process *os.Process) {
	s.askToStop(process)
	time.AfterFunc(insistAfter, func() {
		_ = process.Signal(os.Interrupt)
		killSoon(process)
	})
}

// killSoon is the last resort, since Terraform's state commands ignore interrupts while a backend is silent.
func killSoon(process *os.Process) { time.AfterFunc(5*time.Second, func() { _ = process.Kill() }) }
