package output

import (
	"bytes"
	"io"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"tfmend/rules"
)

// PlanEvents is what the JSON stream of a plan that the user does not see has said.
type PlanEvents struct {
	Errors []rules.Diagnostic
	// Read holds the resources that were refreshed, and the data sources that were read.
	Read map[string]bool
}

// Writer returns where to write the stream.
func (p *PlanEvents) Writer() io.Writer {
	p.Read = map[string]bool{}
	return &lines{each: func(line []byte) {
		if d, isError := errorFromJSON(line); isError && len(p.Errors) < maxErrors {
			p.Errors = append(p.Errors, d)
		} else if kind := gjson.GetBytes(line, "type").Str; kind == "refresh_complete" || kind == "apply_complete" {
			p.Read[gjson.GetBytes(line, "hook.resource.addr").Str] = true
		}
	}}
}

// copyOf returns a string of an event to keep. gjson's own would keep the whole line in memory.
func copyOf(e gjson.Result, path string) string { return strings.Clone(e.Get(path).Str) }

func asWarning(e gjson.Result) []byte {
	return edited(e, map[string]any{
		`\@level`:             "warn",
		`\@message`:           "Warning: " + e.Get("diagnostic.summary").Str,
		"diagnostic.severity": "warning",
	})
}

// edited sets values by path, and keeps every field that tfmend does not know.
func edited(e gjson.Result, values map[string]any) []byte {
	line := bytes.TrimSpace([]byte(e.Raw))
	for path, value := range values {
		line, _ = sjson.SetBytes(line, path, value) // the paths are constants
	}
	return append(line, '\n')
}
