// Package report is the one place from which tfmend addresses the user. It takes
// events, and gives them to the console, the JSON stream, GitHub's annotations,
// the log and the record. It decides nothing.
package report

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode"

	"go.uber.org/zap"

	"tfmend/internal/words"
	"tfmend/wrapper/internal/output"
)

// Level is how much an event matters.
type Level int

// The levels.
const (
	// Notice is for something that tfmend did or is about to do.
	Notice Level = iota
	// Warning is for something that the user may have to act on.
	Warning
	// Failure is for the reason why the command will not succeed.
	Failure
)

// Event is one thing that tfmend has to say.
type Event struct {
	Level Level
	// Addresses are the resources that it is about. They are shown before Text.
	Addresses []string
	Text      string
	// Rule and Action say which rule acted, and how, in one word. They are not
	// shown. Only an event with an Action goes into the record.
	Rule, Action string
}

// Options says how a [Reporter] writes.
type Options struct {
	NoColor bool
	// GitHub is set under GitHub Actions, and StepSummary is its summary file.
	GitHub      bool
	StepSummary string
	Log         *zap.Logger
}

// Reporter takes events. Several goroutines may use it at once.
type Reporter struct {
	Options
	Console *output.Console

	mu      sync.Mutex
	actions []Event
}

// New returns a reporter that writes to the console.
func New(console *output.Console, opts Options) *Reporter {
	return &Reporter{Options: opts, Console: console}
}

// Announce reports a [Notice] that is about no resource and no rule.
func (r *Reporter) Announce(format string, args ...any) {
	r.Emit(Event{Level: Notice, Text: fmt.Sprintf(format, args...)})
}

// Warn is [Reporter.Announce] for a [Warning].
func (r *Reporter) Warn(format string, args ...any) {
	r.Emit(Event{Level: Warning, Text: fmt.Sprintf(format, args...)})
}

// Fail is [Reporter.Announce] for a [Failure].
func (r *Reporter) Fail(format string, args ...any) {
	r.Emit(Event{Level: Failure, Text: fmt.Sprintf(format, args...)})
}

// Emit reports an event. One with no text is only recorded.
func (r *Reporter) Emit(e Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e.Action != "" {
		r.actions = append(r.actions, e)
	}
	if e.Text == "" {
		return
	}
	if e.Level == Failure {
		r.Console.Release(false) // Terraform's errors go before tfmend's comment on them
	}
	var lines []string
	for line := range strings.Lines(words.About(e.Addresses, e.Text)) {
		line = r.printable(strings.TrimRight(line, "\r\n"))
		lines = append(lines, line)
		r.Log.Info(line)
		r.show(e.Level, line)
	}
	if r.GitHub {
		r.tellGitHub(e.Level, lines)
	}
}

// Actions returns the events so far that have an Action.
func (r *Reporter) Actions() []Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.actions)
}

func (r *Reporter) show(l Level, line string) {
	switch _, stderr := r.Console.Files(); {
	case r.Console.JSON():
		r.Console.Log([...]string{Notice: "info", Warning: "warn", Failure: "error"}[l], "tfmend: "+line)
	case !r.NoColor && output.IsTerminal(stderr):
		colour := [...]string{Notice: "36", Warning: "33", Failure: "31"}[l]
		_, _ = fmt.Fprintf(r.Console.Stderr(), "\x1b[1;%smtfmend:\x1b[0m %s\n", colour, line)
	default:
		_, _ = fmt.Fprintf(r.Console.Stderr(), "tfmend: %s\n", line)
	}
}

// OnClosedPipe sets what to do, besides saying so, when the reader of stdout or stderr goes away.
func (r *Reporter) OnClosedPipe(stop func()) {
	r.Console.OnClosedPipe(func() {
		// This is the one message that cannot go into a JSON stream.
		_, stderr := r.Console.Files()
		_, _ = fmt.Fprintln(stderr, "tfmend: the output pipe was closed; asking Terraform to stop gracefully")
		stop()
	})
}

// maxLine keeps a message, even with every byte escaped, under the 64 KiB at
// which line readers such as Coder's stall.
const maxLine = 8 << 10

// printable keeps users' text, such as a for_each key, from acting as a
// terminal escape or a CI runner's command.
func (r *Reporter) printable(line string) string {
	if len(line) > maxLine {
		line = strings.ToValidUTF8(line[:maxLine], "") + "…"
	}
	line = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, line)
	if r.GitHub {
		// The runner looks for this form anywhere in a line.
		line = strings.ReplaceAll(line, "##[", "## [")
	}
	return line
}
