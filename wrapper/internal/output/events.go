package output

import (
	"bytes"
	"encoding/json"

	"tfmend/internal/tfplan"
	"tfmend/rules"
)

// event is what matters of one line of Terraform's JSON stream.
type event struct {
	Type    string `json:"type"`
	Message string `json:"@message"`
	Hook    struct {
		Resource resource      `json:"resource"`
		Action   tfplan.Action `json:"action"`
	} `json:"hook"`
	Change struct {
		Resource  resource  `json:"resource"`
		Previous  resource  `json:"previous_resource"`
		Action    string    `json:"action"`
		Importing *struct{} `json:"importing"`
	} `json:"change"`
	Changes struct {
		Counts
		Operation string `json:"operation"`
	} `json:"changes"`

	err *rules.Diagnostic
}

type resource struct {
	Address string `json:"addr"`
}

// maxJSONErrors bounds memory, and is far above any run that could be retried.
const maxJSONErrors = 10_000

// readEvent notes what a line of a JSON stream says. It returns an empty event
// for a line that says nothing of interest.
func (w *Watcher) readEvent(line []byte) *event {
	t := &w.transcript
	if line[0] != '{' || t.skim(line) {
		return &noEvent
	}
	e := &event{}
	if d, isError := errorFromJSON(line); isError {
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
	case "refresh_start", "apply_start", "apply_complete":
		t.noteStep(e.Hook.Resource.Address, e.Hook.Action, e.Type == "apply_complete")
	case "provision_start":
		t.Progress.Provision(e.Hook.Resource.Address)
	case "planned_change":
		t.readPlannedChange(e)
	case "planned_action_invocation", "action_start":
		t.Progress.AnnounceUnknown()
	case "change_summary":
		if e.Changes.Operation == "plan" {
			t.Progress.Summarize(e.Changes.Add, e.Changes.Change, e.Changes.Remove)
		}
	}
	return e
}

var noEvent event

// skim deals with the lines that come in bulk without decoding them, and reports
// whether this was one. Terraform sorts keys, which puts the type last.
func (t *Transcript) skim(line []byte) bool {
	line, whole := bytes.CutSuffix(line, []byte("\"}\n"))
	at := bytes.LastIndexByte(line, '"')
	if !whole || at < 0 || !bytes.HasSuffix(line[:at], []byte(`"type":`)) {
		return false
	}
	switch string(line[at+1:]) {
	case "refresh_start":
		return !t.Progress.WantsReads()
	case "log":
		t.Interrupted = t.Interrupted || bytes.Contains(line, []byte("Interrupt received"))
	case "refresh_complete", "resource_drift", "apply_progress", "provision_progress":
	default:
		return false
	}
	return true
}

func (t *Transcript) readPlannedChange(e *event) {
	t.sawWork()
	c := tfplan.Change{
		Address: e.Change.Resource.Address, MovedFrom: e.Change.Previous.Address, Import: e.Change.Importing != nil,
	}
	switch action := e.Change.Action; action {
	case "create", "update", "replace", "delete":
		c.Action = tfplan.Action(action)
	case "remove", "forget":
		c.Action = tfplan.Forget
	case "move", "import", "noop":
		c.Action, c.Import = tfplan.NoOp, action == "import"
	case "read", "open":
		return
	default:
		t.Progress.AnnounceUnknown()
		return
	}
	t.Progress.Announce(c)
}
