package output

import (
	"io"
	"slices"

	"github.com/tidwall/gjson"

	"tfmend/rules"
)

// Watcher takes the output of one run of Terraform.
type Watcher struct {
	// Stderr is nil if both streams must go to Stdout, to keep their order.
	Stdout, Stderr io.Writer

	stream     *stream // nil unless stdout is a JSON stream
	carried    Counts
	transcript Transcript
	scanner    errorScanner
	jsonErrors errorList
	splitters  []*lines
}

// tee writes each piece at once, since a prompt has no newline to wait for.
func (w *Watcher) tee(to io.Writer, read func(line []byte)) io.Writer {
	return io.MultiWriter(to, w.split(&lines{each: read}))
}

// split notes a splitter, which may hold a last line when the run ends.
func (w *Watcher) split(l *lines) *lines {
	w.splitters = append(w.splitters, l)
	return l
}

func (w *Watcher) passJSON(line []byte, hold func(rules.Diagnostic) bool) {
	if line[0] != '{' || w.transcript.skim(line) {
		w.stream.pass(line)
	} else if d, isError := errorFromJSON(line); isError {
		w.jsonErrors.add(d)
		w.stream.passError(line, func() bool { return hold != nil && hold(d) })
	} else if gjson.ValidBytes(line) {
		e := gjson.ParseBytes(line)
		w.transcript.readEvent(e)
		w.stream.passEvent(line, e, w.carried)
	} else {
		w.stream.pass(line)
	}
}

// Transcript ends the watch. The run must have ended.
func (w *Watcher) Transcript() *Transcript {
	if w.stream != nil {
		w.stream.mu.Lock()
		defer w.stream.mu.Unlock()
		defer w.stream.endRun()
	}
	for _, l := range w.splitters {
		l.flush()
	}
	w.transcript.Errors = slices.Concat(w.jsonErrors.all(), w.scanner.Errors())
	return &w.transcript
}
