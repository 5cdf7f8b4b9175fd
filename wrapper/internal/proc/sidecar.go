package proc

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"sync"
)

// A Sidecar is a second copy of this program that serves Terraform, as a server of credentials does. If
// tfmend is killed, Terraform still needs that service to save its state. So a sidecar ignores the signals
// that stop a run, and lives until it is stopped, or until tfmend and every Terraform that it started have ended.
//
// It learns of that from its lifeline, a pipe that tfmend and each guard hold open and never write to.
type Sidecar struct {
	*Link
	cmd *exec.Cmd
	// toSidecar is the sending half of the link.
	toSidecar, lifeline *os.File
	// forget keeps the lifeline from later guards.
	forget func()
}

// A Link carries JSON values between tfmend and a sidecar. It is a pair of pipes, so it may carry secrets.
type Link struct {
	sending sync.Mutex
	out     *json.Encoder
	in      *json.Decoder
}

// Send may be called from several goroutines. It fails if the other side has ended.
func (l *Link) Send(value any) error {
	l.sending.Lock()
	defer l.sending.Unlock()
	return l.out.Encode(value)
}

// Receive waits for the next value. It fails if the other side has ended.
func (l *Link) Receive(value any) error { return l.in.Decode(value) }

const (
	// sidecarVariable holds the name of the service.
	sidecarVariable = "TFMEND_SIDECAR"
	// A sidecar's descriptors.
	fromParentFD, toParentFD, lifelineFD, givenFD = 3, 4, 5, 6
)

func startSidecar(name string, given []*os.File) (*Sidecar, error) {
	self, err := executable()
	if err != nil {
		return nil, err
	}
	var read, write [3]*os.File
	for i := range read {
		if read[i], write[i], err = os.Pipe(); err != nil {
			return nil, err
		}
	}
	cmd := &exec.Cmd{
		Path: self, Args: []string{"tfmend-" + name}, Env: append(os.Environ(), sidecarVariable+"="+name),
		Stdin: os.Stdin, ExtraFiles: append([]*os.File{read[0], write[1], read[2]}, given...),
	}
	err = cmd.Start()
	for _, f := range cmd.ExtraFiles {
		_ = f.Close()
	}
	if err != nil {
		return nil, err
	}
	link := &Link{out: json.NewEncoder(write[0]), in: json.NewDecoder(read[1])}
	return &Sidecar{Link: link, cmd: cmd, toSidecar: write[0], lifeline: write[2]}, nil
}

// Stop leaves the sidecar as a killed tfmend would, and waits until it has ended, which is
// after every command that was started since. What it sends until then can still be received.
func (c *Sidecar) Stop() {
	c.forget()
	_, _ = c.toSidecar.Close(), c.lifeline.Close()
	_ = c.cmd.Wait() // it has no result
}

// GivenFile returns, in a sidecar, the first file that [Supervisor.StartSidecar] was given.
func GivenFile() *os.File { return inherited(givenFD) }

// ServeSidecar calls serve and returns true if this process was started as the named
// service. serve must clean up and return once done is closed.
func ServeSidecar(name string, serve func(parent *Link, done <-chan struct{})) bool {
	if os.Getenv(sidecarVariable) != name || len(os.Args) != 1 {
		return false
	}
	_ = os.Unsetenv(sidecarVariable)
	// They are caught, since the sidecar's children would inherit an ignored signal.
	signal.Notify(make(chan os.Signal, 1), stopSignals()...)
	surviveClosedPipes()
	done, lifeline := make(chan struct{}), inherited(lifelineFD)
	go func() {
		_, _ = io.Copy(io.Discard, lifeline)
		close(done)
	}()
	serve(&Link{out: json.NewEncoder(inherited(toParentFD)), in: json.NewDecoder(inherited(fromParentFD))}, done)
	return true
}
