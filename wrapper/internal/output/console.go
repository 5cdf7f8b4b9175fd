// Package output owns the user's stdout and stderr. It passes Terraform's
// output on while noting what it says, and it is how tfmend addresses the user.
package output

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"unicode"

	"go.uber.org/zap"
	"golang.org/x/term"
)

// Options says how a [Console] writes.
type Options struct {
	// JSON is set if stdout is Terraform's stream of JSON lines.
	JSON    bool
	NoColor bool
	// GitHub is set under GitHub Actions, and StepSummary is its summary file.
	GitHub      bool
	StepSummary string
	Log         *zap.Logger
}

// Console is the user's stdout and stderr.
type Console struct {
	Options
	stdout, stderr *sink
	stream         *stream // nil unless JSON
}

// New returns a console on these files.
func New(stdout, stderr *os.File, opts Options) *Console {
	c := &Console{Options: opts, stdout: &sink{file: stdout}, stderr: &sink{file: stderr}}
	if opts.JSON {
		c.stream = newStream(c.stdout)
	}
	return c
}

type level int

const (
	notice level = iota
	warning
	failure
)

// Announce reports something that tfmend did or is about to do.
func (c *Console) Announce(format string, args ...any) { c.say(notice, fmt.Sprintf(format, args...)) }

// Warn reports something that the user may have to act on.
func (c *Console) Warn(format string, args ...any) { c.say(warning, fmt.Sprintf(format, args...)) }

// Fail reports why the command will not succeed.
func (c *Console) Fail(format string, args ...any) {
	c.Close(false)
	c.say(failure, fmt.Sprintf(format, args...))
}

// Close writes whatever is held back. Errors that were recovered from become warnings.
func (c *Console) Close(recovered bool) {
	if c.stream != nil {
		c.stream.release(recovered)
	}
}

// maxLine keeps a message, even with every byte escaped, under the 64 KiB at
// which line readers such as Coder's stall.
const maxLine = 8 << 10

func (c *Console) say(l level, text string) {
	var lines []string
	for line := range strings.Lines(text) {
		line = c.printable(strings.TrimRight(line, "\r\n"))
		lines = append(lines, line)
		c.Log.Info(line)
		switch {
		case c.stream != nil:
			c.stream.log(l, "tfmend: "+line)
		case !c.NoColor && IsTerminal(c.stderr.file):
			colour := [...]string{notice: "36", warning: "33", failure: "31"}[l]
			_, _ = fmt.Fprintf(c.stderr, "\x1b[1;%smtfmend:\x1b[0m %s\n", colour, line)
		default:
			_, _ = fmt.Fprintf(c.stderr, "tfmend: %s\n", line)
		}
	}
	if c.GitHub {
		c.tellGitHub(l, lines)
	}
}

// printable keeps users' text, such as a for_each key, from acting as a
// terminal escape or a CI runner's command.
func (c *Console) printable(line string) string {
	if len(line) > maxLine {
		line = strings.ToValidUTF8(line[:maxLine], "") + "…"
	}
	line = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, line)
	if c.GitHub {
		// The runner looks for this form anywhere in a line.
		line = strings.ReplaceAll(line, "##[", "## [")
	}
	return line
}

// Files returns the user's stdout and stderr.
func (c *Console) Files() (stdout, stderr *os.File) { return c.stdout.file, c.stderr.file }

// merged reports whether stdout and stderr are one terminal, pipe or file.
func (c *Console) merged() bool {
	out, err1 := c.stdout.file.Stat()
	err, err2 := c.stderr.file.Stat()
	return err1 == nil && err2 == nil && os.SameFile(out, err)
}

// OnClosedPipe sets what to do, besides saying so, when the reader of stdout
// or stderr goes away. Output is discarded from then on.
func (c *Console) OnClosedPipe(stop func()) {
	once := sync.OnceFunc(func() {
		// This is the one message that cannot go into a JSON stream.
		_, _ = fmt.Fprintln(c.stderr.file, "tfmend: the output pipe was closed; asking Terraform to stop gracefully")
		stop()
	})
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
