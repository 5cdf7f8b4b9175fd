// Package output passes Terraform's output on to the user's stdout and stderr, and notes what it says.
//
// Terraform tells how far an apply got, and why it failed, only by what it prints. So each line goes out
// unchanged through the [Console] and is read on the way, as text or as a -json event. The result is a
// [Transcript]: the plan, each resource's progress, and the errors. The errors*.go files find the errors,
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

	"tfmend/rules"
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

// Carry adds what an earlier apply finished to the closing count of every later one.
func (c *Console) Carry(done Counts) { c.carried = c.carried.plus(done) }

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

// OnClosedPipe sets what to do, once and besides saying so, when the reader of stdout or stderr goes
// away. Output is discarded from then on.
func (c *Console) OnClosedPipe(stop func()) {
	once := sync.OnceFunc(func() {
		// This is the one message that cannot go into a JSON stream.
		_, _ = c.stderr.file.WriteString("tfmend: the output pipe was closed; asking Terraform to stop gracefully\n")
		stop()
	})
	c.stdout.closed, c.stderr.closed = once, once
}

// Watch passes a run's output on. In a JSON stream, errors are held back for as
// long as hold, which may be nil, says that each may yet be recovered from.
func (c *Console) Watch(hold func(rules.Diagnostic) bool) *Watcher {
	w, merged := &Watcher{stream: c.stream, carried: c.carried}, c.Merged()
	var stdout io.Writer = c.stdout
	if c.stream == nil && c.carried != (Counts{}) {
		stdout = w.split(c.carried.addToClosingLine(stdout))
	}
	if !merged {
		w.Stderr = w.tee(c.stderr, w.scanner.Line)
	}
	switch {
	case c.stream != nil:
		// A JSON stream's lines are written whole or not at all.
		w.Stdout, c.stream.run = c.stream, w.split(&lines{rest: c.stream.passRest, each: func(line []byte) {
			if merged && line[0] != '{' {
				w.scanner.Line(line)
			}
			w.passJSON(line, hold)
		}})
	case merged:
		w.Stdout = w.tee(stdout, func(line []byte) {
			text := pastColours(line)
			if w.scanner.Wants(text) {
				w.scanner.Line(line)
				w.transcript.quoting = w.transcript.quoting || w.scanner.Failed()
			}
			w.transcript.readText(text)
		})
	default:
		w.Stdout = w.tee(stdout, w.transcript.readText)
	}
	return w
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
