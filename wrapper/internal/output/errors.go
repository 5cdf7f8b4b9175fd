package output

import (
	"bytes"
	"encoding/json"
	"slices"

	"tfmend/rules"
)

// The limits on what is kept. Real errors are a few hundred bytes long, but one expired token can
// fail every resource of a large run.
const (
	maxErrors = 10_000
	maxText   = 64 << 10 // of one summary, detail or line
	maxTotal  = 8 << 20
)

// Unread stands for errors that were cut short or past the limits. No rule knows it, so their run is not retried.
var Unread = rules.Diagnostic{Summary: "more output than tfmend reads"}

// errorList holds errors up to the limits.
type errorList struct {
	kept     []rules.Diagnostic
	size     int
	overflow bool
}

func (l *errorList) add(d rules.Diagnostic) {
	size := l.size + len(d.Summary) + len(d.Detail) + len(d.Address)
	if len(l.kept) == maxErrors || size > maxTotal {
		l.overflow = true
		return
	}
	l.kept, l.size = append(l.kept, d), size
}

func (l *errorList) all() []rules.Diagnostic {
	if l.overflow {
		return append(slices.Clip(l.kept), Unread)
	}
	return l.kept
}

// errorFromJSON returns the error that one line of a -json stream reports, if it reports one.
func errorFromJSON(line []byte) (d rules.Diagnostic, isError bool) {
	// Nearly every line is progress, which is not worth decoding.
	if !bytes.Contains(line, []byte(`"error"`)) {
		return d, false
	}
	var event struct {
		Diagnostic *struct{ Severity, Summary, Detail, Address string }
	}
	if json.Unmarshal(line, &event) != nil {
		// An error that was cut short must still count against a retry.
		if hasPrefix(line, `{"@level":"error","@message":"Error: `) {
			return Unread, true
		}
		return d, false
	}
	if e := event.Diagnostic; e != nil && e.Severity == "error" {
		return rules.Diagnostic{Summary: e.Summary, Detail: e.Detail, Address: e.Address}, true
	}
	return d, false
}
