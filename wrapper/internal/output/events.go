package output

import (
	"bytes"
	"encoding/json"

	"tfmend/rules"
	"tfmend/wrapper/internal/diag"
)

// event is what matters of one line of Terraform's JSON stream.
type event struct {
	Type    string `json:"type"`
	Message string `json:"@message"`
	Hook    struct {
		Resource resource     `json:"resource"`
		Action   rules.Action `json:"action"`
	} `json:"hook"`
	Change struct {
		Resource resource `json:"resource"`
		Previous resource `json:"previous_resource"`
		Action   string   `json:"action"`
	} `json:"change"`
	Changes counts `json:"changes"`

	err *rules.Diagnostic
}

type resource struct {
	Address string `json:"addr"`
}

type counts struct {
	Add       int    `json:"add"`
	Change    int    `json:"change"`
	Remove    int    `json:"remove"`
	Operation string `json:"operation"`
}

// maxJSONErrors bounds memory, and is far above any run that could be retried.
const maxJSONErrors = 10_000

// readEvent notes what a line of a JSON stream says. It returns an empty event
// for a line that says nothing of interest.
func (w *Watcher) readEvent(line []byte) *event {
	if line[0] != '{' || isChatter(line) {
		return &noEvent
	}
	t, e := &w.transcript, &event{}
	if d, isError := diag.FromJSON(chomp(line)); isError {
		e.err = &d
		if len(t.Errors) >= maxJSONErrors {
			t.Errors = append(t.Errors[:maxJSONErrors], rules.Diagnostic{Summary: "more errors than tfmend reads"})
		} else {
			t.Errors = append(t.Errors, d)
		}
		return e
	}
	if json.Unmarshal(line, e) != nil {
		return &noEvent
	}
	switch e.Type {
	case "refresh_start":
		t.sawWork()
	case "apply_start", "apply_complete":
		t.noteStep(e.Hook.Resource.Address, e.Hook.Action, e.Type == "apply_complete")
	case "planned_change":
		t.readPlannedChange(e)
	case "planned_action_invocation", "action_start":
		t.Progress.AnnounceUnknown()
	case "change_summary":
		if e.Changes.Operation == "plan" {
			t.Progress.Summarize(e.Changes.Add, e.Changes.Change, e.Changes.Remove)
		}
	case "log":
		t.Interrupted = t.Interrupted || bytes.Contains(line, []byte("Interrupt received"))
	}
	return e
}

var noEvent event

// isChatter spots, without decoding, the lines that come in bulk. Terraform
// sorts keys, which puts the type last.
func isChatter(line []byte) bool {
	return bytes.HasSuffix(line, []byte("_progress\"}\n")) ||
		bytes.HasSuffix(line, []byte("\"type\":\"log\"}\n")) && !bytes.Contains(line, []byte("Interrupt received"))
}

func (t *Transcript) readPlannedChange(e *event) {
	t.sawWork()
	c := rules.Change{Address: e.Change.Resource.Address, MovedFrom: e.Change.Previous.Address}
	switch action := e.Change.Action; action {
	case "create", "update", "replace", "delete":
		c.Action = rules.Action(action)
	case "remove", "forget":
		c.Action = rules.Forget
	case "move", "import", "noop":
		c.Action, c.Import = rules.Keep, action == "import"
	case "read", "open":
		return
	default:
		t.Progress.AnnounceUnknown()
		return
	}
	t.Progress.Announce(c)
}
