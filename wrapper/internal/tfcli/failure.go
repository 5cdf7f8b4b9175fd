package tfcli

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"tfmend/internal/lazy"
	"tfmend/rules"
	"tfmend/wrapper/internal/output"
	"tfmend/wrapper/internal/state"
)

// maxStderr is far more than any run's errors that tfmend reads.
const maxStderr = 16 << 20

// Failure is the error of a call that the user did not see.
type Failure struct {
	Name   string
	Code   int
	Stderr string
	Errors []rules.Diagnostic
}

func (f Failure) Error() string {
	// The state commands print some errors bare, as their last line.
	lines := strings.Split(strings.TrimSpace(output.Uncoloured([]byte(f.Stderr))), "\n")
	text := lines[len(lines)-1]
	if len(f.Errors) > 0 {
		// The first paragraph has the cause; those after it are general advice.
		cause, _, _ := strings.Cut(strings.TrimSpace(f.Errors[0].Detail), "\n\n")
		text = f.Errors[0].Summary + ": " + cause
	}
	if text = strings.TrimRight(strings.Join(strings.Fields(text), " "), ":."); text == "" {
		return fmt.Sprintf("`terraform %s` ended with status %d", f.Name, f.Code)
	}
	return fmt.Sprintf("`terraform %s` failed: %s", f.Name, text)
}

// Is makes the failure of a command that did not get the lock match [state.ErrLockHeld].
func (f Failure) Is(target error) bool {
	return target == state.ErrLockHeld && strings.Contains(f.Stderr, "Error acquiring the state lock")
}

func newFailure(name string, code int, stderr string) Failure {
	errs, _ := output.ReadErrors(strings.NewReader(stderr)) // a string cannot fail
	return Failure{name, code, stderr, errs}
}

// pushLog takes the stderr of a push, and parts the log's lines from the rest.
type pushLog struct {
	pushed state.Pushed
	rest   bytes.Buffer
	line   []byte
}

// maxLogLine is the part of a line that is read. One that dumps a request may be as long as the state.
const maxLogLine = 16 << 10

var serialRead = lazy.Regexp(`^\{"@level":"\w+","@message":"(?:states/remote: state read serial is:|` +
	`statemgr\.Filesystem: read snapshot with lineage \S+ serial) (\d+)`)

func (l *pushLog) Write(data []byte) (int, error) {
	for part := range bytes.Lines(data) {
		l.line = append(l.line, part[:min(len(part), maxLogLine-len(l.line))]...)
		if part[len(part)-1] == '\n' {
			l.endLine()
		}
	}
	return len(data), nil
}

func (l *pushLog) endLine() {
	if found := serialRead().FindSubmatch(l.line); found != nil && !l.pushed.Known {
		serial, err := strconv.ParseUint(string(found[1]), 10, 64)
		l.pushed = state.Pushed{Over: serial, Known: err == nil}
	}
	if before, _, _ := bytes.Cut(l.line, []byte(`{"@`)); l.rest.Len() < maxStderr {
		l.rest.Write(before)
	}
	l.line = l.line[:0]
}
