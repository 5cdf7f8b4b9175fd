package output

import (
	"bytes"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"tfmend/internal/addr"
	"tfmend/internal/lazy"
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

func (t *Transcript) sawWork() {
	if t.Working.IsZero() {
		t.Working = time.Now()
	}
}

// readText notes what a line of Terraform's human output says of the plan or
// its progress. It sees every line, so it drops most at their first bytes.
func (t *Transcript) readText(line []byte) {
	switch line = pastColours(line); {
	case len(line) < 4:
	case line[0] == ' ':
		// Values inside a resource are indented further than its heading.
		if line[1] == '#' || line[1] == ' ' && line[2] == '#' {
			t.readHeading(strings.TrimLeft(Uncoloured(line), " #"))
		}
	case line[0] == 'P' && bytes.HasPrefix(line, []byte("Plan:")):
		t.readSummary(Uncoloured(line))
	case line[0] == 'I' && bytes.HasPrefix(line, []byte("Interrupt received")):
		t.Interrupted = true
	case line[0] == 'D' && bytes.HasPrefix(line, []byte("Do you ")):
		// A plan may name no resource, and its prompt may stay open until someone else has the lock.
		t.sawWork()
	case line[0] == 'A' && bytes.HasPrefix(line, []byte("Action started")):
		t.Progress.AnnounceUnknown()
	case line[0] == 'A' && bytes.HasPrefix(line, []byte("Apply cancelled")),
		line[0] == 'D' && bytes.HasPrefix(line, []byte("Destroy cancelled")):
		t.Declined = true
	case t.mayBeStep(line):
		t.readStep(line)
	}
}

// mayBeStep looks for a colon with the first letter of one of stepWords after
// it. Refreshes and reads come in bulk, and only the first ones say anything.
func (t *Transcript) mayBeStep(line []byte) bool {
	for {
		colon := bytes.IndexByte(line, ':')
		if colon < 0 || colon+2 >= len(line) {
			return false
		}
		line = line[colon+1:]
		if first := line[1]; line[0] == ' ' &&
			(first == 'C' || first == 'M' || first == 'D' || first == 'P' || first == 'R' && t.Progress.WantsReads()) {
			return true
		}
	}
}

// readHeading reads the comment above a resource in a plan.
func (t *Transcript) readHeading(heading string) {
	if strings.HasPrefix(heading, "(imported from ") {
		t.Progress.AnnounceImported()
	}
	address, deposed, rest := cutAddress(heading)
	c := tfplan.Change{Address: address, Deposed: deposed}
	switch words := strings.TrimSpace(rest); {
	case strings.HasPrefix(words, "has moved to "):
		c.Action, c.MovedFrom, c.Address = tfplan.NoOp, c.Address, strings.TrimPrefix(words, "has moved to ")
	case words == "will be imported":
		c.Action, c.Import = tfplan.NoOp, true
	case words == "will be created":
		c.Action = tfplan.Create
	case words == "will be updated in-place":
		c.Action = tfplan.Update
	case words == "will be destroyed":
		c.Action = tfplan.Delete
	case strings.Contains(words, "be replaced"):
		c.Action = tfplan.Replace
	case strings.HasPrefix(words, "will no longer be managed"), strings.HasPrefix(words, "will be removed from"):
		c.Action = tfplan.Forget
	default:
		return
	}
	if t.quoting {
		t.Progress.InsideError()
	} else if len(address) > 0 {
		t.sawWork()
		t.Progress.Announce(c)
	}
}

var summaryPattern = lazy.Regexp(`(\d+) to add, (\d+) to change, (\d+) to destroy`)

func (t *Transcript) readSummary(line string) {
	if m := summaryPattern().FindStringSubmatch(line); m != nil && !t.quoting {
		add, _ := strconv.Atoi(m[1])
		change, _ := strconv.Atoi(m[2])
		destroy, _ := strconv.Atoi(m[3])
		t.Progress.Summarize(add, change, destroy)
	}
	if strings.Contains(line, "to invoke") {
		t.Progress.AnnounceUnknown()
	}
}

var stepWords = [...]struct {
	words    string
	action   tfplan.Action // empty for work that changes nothing
	finished bool
}{
	{": Creating...", tfplan.Create, false}, {": Creation complete", tfplan.Create, true},
	{": Modifying...", tfplan.Update, false}, {": Modifications complete", tfplan.Update, true},
	{": Destroying...", tfplan.Delete, false}, {": Destruction complete", tfplan.Delete, true},
	{": Refreshing state...", "", false}, {": Reading...", "", false},
}

// readStep reads a line such as `helm_release.app: Modifying... [id=app]`. A
// provisioner's output has "(local-exec)" before the colon, so it cannot pass.
func (t *Transcript) readStep(line []byte) {
	address, _, rest := cutAddress(string(line))
	if len(address) == 0 || len(rest) == 0 || rest[0] != ':' {
		return
	}
	if strings.HasPrefix(rest, ": Provisioning with ") {
		t.Progress.Provision(address)
	}
	for _, step := range stepWords {
		if strings.HasPrefix(rest, step.words) {
			t.noteStep(address, step.action, step.finished)
			return
		}
	}
}

func (t *Transcript) noteStep(address string, action tfplan.Action, finished bool) {
	t.sawWork()
	if t.quoting && action != "" {
		t.Progress.InsideError()
		finished = false // so that an update that has failed is still put back
	}
	switch {
	case action == "" || action == "read":
		t.Progress.Read(address)
	case action != tfplan.Create && action != tfplan.Update && action != tfplan.Delete:
	case finished:
		t.Progress.Finish(address, action)
	default:
		t.Progress.Start(address, action)
	}
}

// readEvent notes what a line of a JSON stream says of the plan or its progress.
func (t *Transcript) readEvent(e gjson.Result) {
	switch kind := e.Get("type").Str; kind {
	case "refresh_start", "apply_start", "apply_complete":
		t.noteStep(copyOf(e, "hook.resource.addr"), tfplan.Action(copyOf(e, "hook.action")), kind == "apply_complete")
	case "provision_start":
		t.Progress.Provision(copyOf(e, "hook.resource.addr"))
	case "planned_change":
		t.readPlannedChange(e.Get("change"))
	case "planned_action_invocation", "action_start":
		t.Progress.AnnounceUnknown()
	case "change_summary":
		if n := countsIn(e); e.Get("changes.operation").Str == "plan" {
			t.Progress.Summarize(n.Add, n.Change, n.Remove)
		}
	}
}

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

func (t *Transcript) readPlannedChange(change gjson.Result) {
	t.sawWork()
	c := tfplan.Change{
		Address: copyOf(change, "resource.addr"), MovedFrom: copyOf(change, "previous_resource.addr"),
		Import: change.Get("importing").IsObject(),
	}
	switch action := copyOf(change, "action"); action {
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

// cutAddress splits off the instance address that text starts with, and the key of a deposed object after it.
func cutAddress(text string) (address, deposed, rest string) {
	address, rest = addr.Cut(text)
	if after, ok := strings.CutPrefix(rest, " (deposed object "); ok {
		deposed, rest, _ = strings.Cut(after, ")")
	}
	return address, deposed, rest
}
