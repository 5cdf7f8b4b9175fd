package output

import (
	"io"

	"github.com/tidwall/gjson"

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
		if d, isError := errorFromJSON(line); isError && len(p.Errors) < maxJSONErrors {
			p.Errors = append(p.Errors, d)
		} else if kind := gjson.GetBytes(line, "type").Str; kind == "refresh_complete" || kind == "apply_complete" {
			p.Read[gjson.GetBytes(line, "hook.resource.addr").Str] = true
		}
	}}
}
