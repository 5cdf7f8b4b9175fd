// Package output passes Terraform's output on to the user's stdout and stderr, and notes what it says.
//
// Terraform tells how far an apply got, and why it failed, only by what it prints. So each line goes out
// unchanged through the [Console] and is read on the way, as text or as a -json event. The result is a
// [Transcript]: the plan, each resource's progress, and the errors. The errors_*.go files find the errors,
// also in a CI log that is given to [ReadErrors].
//
// tfmend's own messages come from package report.
package output

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"

	"golang.org/x/term"
)

// Console is the user's stdout and stderr.
type Console struct {
	stdout, stderr *sink
	stream         *stream // nil unless stdout is a JSON stream
	carried        Counts
}

// New returns a console on these files. json is set if stdout is Terraform's stream of JSON lines.
func New(stdout, stderr *os.File, json bool) *Console {
	c := &Console{stdout: &sink{file: stdout}, stderr: &sink{file: stderr}}
	if json {
		c.stream = newStream(c.stdout)
	}
	return c
}

// JSON reports whether stdout is a JSON stream.
func (c *Console) JSON() bool { return c.stream != nil }

// Log adds a line of this level to the JSON stream, which must exist.
func (c *Console) Log(level, message string) {
	c.stream.mu.Lock()
	defer c.stream.mu.Unlock()
	c.stream.log(level, message)
}

// Release writes the errors that a JSON stream holds back. If the run recovered
// from them, they become warnings.
func (c *Console) Release(recovered bool) {
	if c.stream != nil {
		c.stream.mu.Lock()
		defer c.stream.mu.Unlock()
		c.stream.release(recovered)
	}
}

// Stderr returns a writer on stderr that never fails.
func (c *Console) Stderr() io.Writer { return c.stderr }

// Files returns the user's stdout and stderr.
func (c *Console) Files() (stdout, stderr *os.File) { return c.stdout.file, c.stderr.file }

// Merged reports whether stdout and stderr are one terminal, pipe or file.
func (c *Console) Merged() bool {
	out, err1 := c.stdout.file.Stat()
	err, err2 := c.stderr.file.Stat()
	return err1 == nil && err2 == nil && os.SameFile(out, err)
}

// OnClosedPipe sets what to do, once, when the reader of stdout or stderr goes
// away. Output is discarded from then on.
func (c *Console) OnClosedPipe(do func()) {
	once := sync.OnceFunc(do)
	c.stdout.closed, c.stderr.closed = once, once
}

// sink is a file whose writes never fail. Terraform too carries on when its
// output cannot be written.
type sink struct {
	file   *os.File
	closed func()
}

func (s *sink) Write(data []byte) (int, error) {
	if _, err := s.file.Write(data); errors.Is(err, syscall.EPIPE) && s.closed != nil {
		s.closed()
	}
	return len(data), nil
}

// IsTerminal reports whether f is a terminal.
func IsTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }
