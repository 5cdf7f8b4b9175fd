package output

import (
	"io"
	"slices"
	"time"

	"tfmend/internal/tfplan"
	"tfmend/rules"
)

// Transcript is what one run of Terraform said.
type Transcript struct {
	Errors   []rules.Diagnostic
	Progress tfplan.Progress
	// Working is when Terraform was first seen at work on a resource, by which
	// time it held the state lock. It is zero if it never was.
	Working time.Time
	// Interrupted is set if Terraform got a signal, from whomever.
	Interrupted bool
	// Declined is set if the user did not approve the plan.
	Declined bool

	// quoting is set once an error has begun among the lines of progress. Terraform prints its errors last,
	// and without colour nothing marks the text that they quote.
	quoting bool
}

// Watcher takes the output of one run of Terraform.
type Watcher struct {
	// Stderr is nil if both streams must go to Stdout, to keep their order.
	Stdout, Stderr io.Writer

	transcript Transcript
	scanner    errorScanner
	splitters  []*lines
	stream     *stream
	closing    *closingLine
}

// Watch passes a run's output on. In a JSON stream, errors are held back for as
// long as hold, which may be nil, says that each may yet be recovered from.
func (c *Console) Watch(hold func(rules.Diagnostic) bool) *Watcher {
	w, merged := &Watcher{stream: c.stream}, c.Merged()
	var stdout io.Writer = c.stdout
	if c.stream == nil && c.carried != (Counts{}) {
		w.closing = &closingLine{to: c.stdout, carried: c.carried}
		stdout = w.closing
	}
	if !merged {
		w.Stderr = w.tee(c.stderr, w.scanner.Line)
	}
	switch {
	case c.stream != nil:
		w.Stdout = w.filter(func(line []byte) {
			if merged && line[0] != '{' {
				w.scanner.Line(line)
			}
			c.stream.pass(line, w.readEvent(line), hold)
		}, c.stream.passRest)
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

// tee writes each piece at once, since a prompt has no newline to wait for.
func (w *Watcher) tee(to io.Writer, read func(line []byte)) io.Writer {
	l := &lines{each: read}
	w.splitters = append(w.splitters, l)
	return io.MultiWriter(to, l)
}

// filter is for a JSON stream, whose lines are written whole or not at all.
func (w *Watcher) filter(each, rest func([]byte)) io.Writer {
	l := &lines{each: each, rest: rest}
	w.splitters = append(w.splitters, l)
	return pieceWriter{w.stream, l}
}

// Transcript ends the watch. The run must have ended.
func (w *Watcher) Transcript() *Transcript {
	if w.stream != nil {
		w.stream.mu.Lock()
		defer w.stream.mu.Unlock()
		defer w.stream.endRun()
	}
	if w.closing != nil {
		w.closing.flush()
	}
	for _, l := range w.splitters {
		l.flush()
	}
	w.transcript.Errors = slices.Concat(w.transcript.Errors, w.scanner.Errors())
	return &w.transcript
}

func (t *Transcript) sawWork() {
	if t.Working.IsZero() {
		t.Working = time.Now()
	}
}
