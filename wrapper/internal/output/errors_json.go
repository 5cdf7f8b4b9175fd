package output

import (
	"bytes"
	"encoding/json"

	"tfmend/rules"
)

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
			return unread(), true
		}
		return d, false
	}
	if e := event.Diagnostic; e != nil && e.Severity == "error" {
		return rules.Diagnostic{Summary: e.Summary, Detail: e.Detail, Address: e.Address}, true
	}
	return d, false
}
