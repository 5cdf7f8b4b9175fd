//go:build unix

package harness

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	tfjson "github.com/hashicorp/terraform-json"
)

// An Event is one line of a -json stream.
type Event struct {
	Type       string             `json:"type"`
	Level      string             `json:"@level"`
	Message    string             `json:"@message"`
	Module     string             `json:"@module"`
	Timestamp  time.Time          `json:"@timestamp"`
	Diagnostic *tfjson.Diagnostic `json:"diagnostic"`
}

func (e Event) fromTfmend() bool {
	return e.Type == "log" && (strings.HasPrefix(e.Message, messagePrefix) || strings.HasPrefix(e.Module, "tfmend"))
}

func (e Event) isError() bool {
	return e.Level == "error" || e.Diagnostic != nil && e.Diagnostic.Severity == tfjson.DiagnosticSeverityError
}

func parseStream(text string) ([]Event, error) {
	var events []Event
	for line := range strings.Lines(text) {
		var event Event
		if err := json.Unmarshal([]byte(line), &event); err != nil {
			return nil, fmt.Errorf("line %q: %w", line, err)
		}
		if event.Type == "" || event.Level == "" || event.Timestamp.IsZero() {
			return nil, fmt.Errorf("line %q lacks a type, level or timestamp", line)
		}
		events = append(events, event)
	}
	return events, nil
}

// Events parses stdout, which must be nothing but a -json stream.
func (r Result) Events() []Event {
	r.t.Helper()
	events, err := parseStream(r.Stdout)
	if err != nil {
		r.t.Fatalf("stdout is not a -json stream: %v\n%s", err, r)
	}
	return events
}

// WantStream checks that the output reads as a single -json run: one version
// line, nothing on stderr, and errors only if the command failed.
func (r Result) WantStream() Result {
	r.t.Helper()
	versions, failed := 0, false
	for _, event := range r.Events() {
		if event.Type == "version" {
			versions++
		}
		failed = failed || event.isError()
	}
	if versions != 1 {
		r.t.Errorf("the stream has %d version lines, want 1\n%s", versions, r)
	}
	if failed != (r.Code == 1) {
		r.t.Errorf("errors in the stream: %t, which does not fit the exit code\n%s", failed, r)
	}
	if r.Stderr != "" {
		r.t.Errorf("want nothing on stderr\n%s", r)
	}
	return r
}
