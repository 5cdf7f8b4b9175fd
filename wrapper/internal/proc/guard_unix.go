//go:build unix

package proc

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// A guard is a second copy of this program that sits beside the child, in the
// same process group. It does two things that the wrapper cannot.
//
// It tells two kinds of signal apart. One for the whole group (Ctrl-C, or a CI runner's
// cancel) reaches the child by itself, and forwarding it would make two, on
// which Terraform abandons its work. One for the wrapper alone must be
// forwarded. Go does not say who sent a signal, but the guard gets only the
// first kind.
//
// It takes over from a dead wrapper. If the wrapper is killed, the guard asks the child to stop and takes
// over its output; with no reader, the child's next line would kill it before it had saved its state.
//
// The wrapper writes it lines: the child's pid, then "?" for each signal, which
// it answers with y or n. The end of that input means the wrapper is dead.
type guard struct {
	cmd     *exec.Cmd
	orders  io.Writer
	answers *os.File
}

const (
	// guardVariable holds the number of output channels the guard inherits.
	guardVariable = "TFMEND_GUARD"
	// signalDelay covers the guard's runtime handing over a signal that the
	// kernel has delivered already.
	signalDelay = 200 * time.Millisecond

	// The guard's descriptors: its answers, then one for each channel.
	answerFD = 3
)

// startGuard returns nil if no guard can be started. The child then runs
// without one, and gets every signal forwarded. The guard holds the lifelines open until it ends.
func startGuard(childPath string, pumps []*pump, lifelines ...*os.File) *guard {
	self, err := executable()
	if err != nil {
		return nil
	}
	answers, answerEnd, err := os.Pipe()
	if err != nil {
		return nil
	}
	cmd := &exec.Cmd{
		Path:       self,
		Args:       []string{"signal-guard", filepath.Base(childPath)},
		Env:        []string{guardVariable + "=" + strconv.Itoa(len(pumps))},
		ExtraFiles: []*os.File{answerEnd},
	}
	for i, p := range pumps {
		cmd.ExtraFiles = append(cmd.ExtraFiles, p.ourEnd)
		if p.Like != nil && i == 0 {
			cmd.Stdout = p.Like
		} else if p.Like != nil {
			cmd.Stderr = p.Like
		}
	}
	cmd.ExtraFiles = append(cmd.ExtraFiles, lifelines...)
	g := &guard{cmd: cmd, answers: answers}
	if g.orders, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	_ = answerEnd.Close()
	if err != nil {
		return nil
	}
	g.answer() // it is listening for signals
	return g
}

func (g *guard) answer() bool {
	var b [1]byte
	_, err := g.answers.Read(b[:])
	return err == nil && b[0] == 'y'
}

func (g *guard) watch(pid int) {
	if g != nil {
		_, _ = fmt.Fprintln(g.orders, pid)
	}
}

// sawSignal reports whether the signal just received went to the whole group.
func (g *guard) sawSignal() bool {
	if g == nil {
		return false
	}
	_, _ = fmt.Fprintln(g.orders, "?")
	return g.answer()
}

func (g *guard) dismiss() {
	if g != nil {
		_ = g.cmd.Process.Kill()
		_ = g.cmd.Wait()
		_ = g.answers.Close()
	}
}

// ServeGuard does a guard's work and returns true if this process was started
// as one.
func ServeGuard() bool {
	channels, err := strconv.Atoi(os.Getenv(guardVariable))
	if err != nil || len(os.Args) != 2 {
		return false
	}
	// The guard takes the child's name, so that a killall reaches it exactly when it reaches the child.
	setProcessName(os.Args[1])
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, stopSignals()...)
	surviveClosedPipes()
	answers := os.NewFile(answerFD, "answers")
	_, _ = answers.WriteString("y")

	orders := bufio.NewScanner(os.Stdin)
	orders.Scan()
	pid, err := strconv.Atoi(orders.Text())
	for len(signals) > 0 {
		<-signals // they came before there was a child to get them
	}
	for orders.Scan() {
		select {
		case <-signals:
			_, _ = answers.WriteString("y")
		case <-time.After(signalDelay):
			_, _ = answers.WriteString("n")
		}
	}
	// A signal not yet asked about has just reached the child, and is enough.
	// After an older one this is the second, on which Terraform gives up waiting
	// for its providers: whoever killed the wrapper has given up too.
	if err == nil && pid > 1 && len(signals) == 0 {
		_ = syscall.Kill(pid, syscall.SIGINT)
	}
	var copying sync.WaitGroup
	for i, to := range []*os.File{os.Stdout, os.Stderr}[:min(max(channels, 0), 2)] {
		from := os.NewFile(uintptr(answerFD+1+i), "output")
		copying.Go(func() {
			_, _ = io.Copy(to, from)
			_, _ = io.Copy(io.Discard, from)
		})
	}
	copying.Wait()
	return true
}
