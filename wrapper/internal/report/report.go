// Package report is the one place from which tfmend addresses the user. It takes
// events, and gives them to the console, the JSON stream, GitHub's annotations,
// the log and the record. It decides nothing.
package report

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unicode"

	"go.uber.org/zap"

	"tfmend/internal/words"
	"tfmend/rules"
	"tfmend/wrapper/internal/output"
	"tfmend/wrapper/internal/record"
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
	actions []record.Event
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
		r.actions = append(r.actions, record.Events(e.Rule, e.Action, e.Addresses)...)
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

// Edits announces what rules did to the state, in each rule's own words, and where the backup is.
func (r *Reporter) Edits(edits []rules.Edit, backup string) {
	for _, e := range edits {
		rule := rules.Named(e.Rule)
		text := rule.Edit + " (" + rule.Name + ")"
		r.Emit(Event{Addresses: []string{e.Address}, Rule: rule.Name, Action: rule.Action, Text: text})
	}
	r.Announce("the state as it was is in %s", backup)
}

// Rescued announces a step of a rescue. action is "" for one that changes nothing.
func (r *Reporter) Rescued(action, text string) {
	r.Emit(Event{Rule: rules.StateNotSaved, Action: action, Text: text + " (" + rules.StateNotSaved + ")"})
}

// Actions returns the events so far that have an Action, as the record has them.
func (r *Reporter) Actions() []record.Event {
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

// tellGitHub repeats a message as an annotation and in the step summary.
func (r *Reporter) tellGitHub(l Level, lines []string) {
	title, text := "tfmend"+inDirectory(), strings.Join(lines, "\n")
	// The runner reads commands from stderr too, which leaves stdout to machines.
	if !r.Console.JSON() || !r.Console.Merged() {
		kind := [...]string{Notice: "notice", Warning: "warning", Failure: "error"}[l]
		escape := strings.NewReplacer("%", "%25", "\n", "%0A").Replace
		property := strings.NewReplacer(":", "%3A", ",", "%2C").Replace(escape(r.printable(title)))
		_, _ = fmt.Fprintf(r.Console.Stderr(), "::%s title=%s::%s\n", kind, property, escape(text))
	}
	if r.StepSummary == "" {
		return
	}
	// One write in append mode, as parallel runs share the file. Inside an HTML
	// block nothing is read as Markdown; the block must start a line, and a blank
	// line keeps it from swallowing what the step writes next.
	f, err := os.OpenFile(r.StepSummary, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err == nil {
		paragraph := strings.ReplaceAll(html.EscapeString(title+": "+text), "\n", "<br>")
		_, err = f.WriteString("\n<p>" + paragraph + "</p>\n\n")
		_ = f.Close()
	}
	if err != nil {
		r.Log.Warn("cannot write the step summary", zap.Error(err))
	}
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

// Print writes what one of tfmend's own commands was asked for to stdout. Unlike
// a message it is the command's whole purpose, so a failed write is an error.
func (r *Reporter) Print(lines ...string) error {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(r.printable(line) + "\n")
	}
	stdout, _ := r.Console.Files()
	_, err := stdout.WriteString(text.String())
	return err
}

// PrintJSON is [Reporter.Print] for one line of JSON, spaced for people to read too.
func (r *Reporter) PrintJSON(data any) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	// No string holds a raw tab or line end, so those that indenting adds can be
	// taken out again. The last pair keeps a CI runner from seeing a command.
	encoder.SetIndent("", "\t")
	if err := encoder.Encode(data); err != nil {
		return err
	}
	line := strings.NewReplacer(",\n", ", ", "\n", "", "\t", "", "##[", `#\u0023[`).Replace(text.String())
	stdout, _ := r.Console.Files()
	_, err := stdout.WriteString(line + "\n")
	return err
}

// Confirm asks a question in the form of Terraform's own prompt, so that scripts
// which wait for that prompt know it. It reports whether the answer is "yes".
func (r *Reporter) Confirm(ctx context.Context, in io.Reader, question string) bool {
	stdout, _ := r.Console.Files()
	_, _ = fmt.Fprintf(stdout, "\n%s\n  Only 'yes' will be accepted to approve.\n\n  Enter a value: ", question)
	defer fmt.Fprintln(stdout)
	answer := make(chan string, 1)
	go func() { answer <- readLine(in) }()
	select {
	case line := <-answer:
		return strings.TrimSpace(line) == "yes"
	case <-ctx.Done():
		return false
	}
}

// readLine reads a byte at a time, to leave what follows for the next prompt.
func readLine(in io.Reader) string {
	var line []byte
	for b := make([]byte, 1); len(line) < maxLine; line = append(line, b[0]) {
		if _, err := io.ReadFull(in, b); err != nil || b[0] == '\n' {
			break
		}
	}
	return string(line)
}

// inDirectory says where in the checkout the command runs, unless at its top,
// since one step may run many root modules with the same addresses in each.
func inDirectory() string {
	dir, _ := os.Getwd() // Rel then fails
	dir, err := filepath.Rel(os.Getenv("GITHUB_WORKSPACE"), dir)
	// Terragrunt works in a copy below the unit's directory.
	dir, _, _ = strings.Cut(dir, ".terragrunt-cache")
	if dir = filepath.Clean(dir); err != nil || dir == "." || !filepath.IsLocal(dir) {
		return ""
	}
	return " in " + filepath.ToSlash(dir)
}
