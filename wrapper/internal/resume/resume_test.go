package resume

import (
	"cmp"
	"strings"
	"testing"

	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/rules"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/plantest"
	"tfmend/wrapper/internal/resume/verify"
	"tfmend/wrapper/internal/trace"
)

// failedApply describes an apply in the words of package plantest.
type failedApply struct {
	plan, before, did, now string
	// left is the state before its repair, and seen what the refresh read. Each is now if empty, and "-" holds nothing.
	left, seen string
	restored   string
	// tainted is what becomes of a tainted create.
	tainted status
	// replanned is the new plan of a tainted t.a, if that is no replacement.
	replanned string
	// next is the new plan of an apply that had no saved one.
	next string
}

func stateOf(objects string) *tfstate.State {
	return plantest.State(1, plantest.List(strings.TrimPrefix(objects, "-"))...)
}

// cut makes and verifies the remainder, and returns its changes.
func (a failedApply) cut() (string, error) {
	before, now, seen := stateOf(a.before), stateOf(a.now), stateOf(cmp.Or(a.seen, a.now))
	file := plantest.Must(planfile.Parse(plantest.File(plantest.Message(plantest.List(cmp.Or(a.next, a.plan))...), before)))
	plan := plantest.Must(file.Plan())
	r := &attempt{
		Plan: Plan{Changes: plan.Approved(), Before: before, saved: plan},
		Progress: Progress{
			Reported: *plantest.Progress(plantest.List(a.did)...), Restored: plantest.List(a.restored),
			Stored: now, Unrepaired: stateOf(cmp.Or(a.left, a.now)), Written: true,
		},
		config: plantest.Must(trace.Load(config.Sources{"": {}})),
	}
	evidence := verify.Evidence{Source: file, Progress: &r.Reported, Stored: now, Origin: now, Restored: r.Restored}
	if a.next != "" {
		r.Changes, r.saved = plantest.Changes(plantest.List(a.plan)...), nil
		evidence.Printed = &tfplan.Plan{Changes: r.Changes}
	}
	if err := classify(r); err != nil {
		return "", err
	}
	for i := range r.changes {
		if r.changes[i].status == tainted {
			r.changes[i].status = a.tainted
		}
	}
	err := decideCutOff(r, seen)
	if err != nil {
		return "", err
	}
	base := now.Clone()
	if takeRefresh(r, base, seen); a.next != "" {
		plan.Changes, err = restOfPrinted(r, plan, base)
	} else {
		replacing := plantest.Must(planfile.Parse(plantest.File(plantest.Message(cmp.Or(a.replanned, "replace t.a")), now)))
		plan.Changes, err = restOfSaved(r, base, plantest.Must(replacing.Plan()))
	}
	if err != nil {
		return "", err
	}
	var changes []string
	for _, c := range plan.Changes {
		changes = append(changes, strings.TrimSpace(plantest.Actions[c.Action]+" "+c.Address+" "+c.Deposed))
	}
	evidence.Landed = r.changes.with(landed)
	return strings.Join(changes, "; "), verify.Remainder(plantest.Must(file.Rewrite(plan, base)), evidence)
}

// A want that starts with "!" is part of an error.
func checkCuts(t *testing.T, cases map[string]struct {
	failedApply
	want string
}) {
	for name, c := range cases {
		got, err := c.cut()
		if refusal, refused := strings.CutPrefix(c.want, "!"); refused != (err != nil) ||
			refused && !strings.Contains(err.Error(), refusal) || !refused && got != c.want {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}

func TestRemainderOfASavedPlan(t *testing.T) {
	checkCuts(t, map[string]struct {
		failedApply
		want string
	}{
		"nothing began":   {failedApply{plan: "create t.a; update t.b; delete t.c", before: "t.b; t.c", now: "t.b; t.c"}, "create t.a; update t.b; delete t.c"},
		"all is finished": {failedApply{plan: "create t.a; update t.b; delete t.c", before: "t.b; t.c", did: "created t.a; updated t.b; deleted t.c", now: "t.a; t.b v=new"}, "keep t.a; keep t.b"},
		"a finished read": {failedApply{plan: "read data.t.a; read data.t.b", now: "data.t.a"}, "keep data.t.a; read data.t.b"},

		"half a replacement":        {failedApply{plan: "replace t.a", before: "t.a", did: "deleted t.a; creating t.a"}, "replace t.a"},
		"the old object is deposed": {failedApply{plan: "create-first t.a", before: "t.a", did: "created t.a; deleting t.a", now: "t.a id=2; t.a deposed=k"}, "delete t.a k; keep t.a"},
		"the deposed one is gone":   {failedApply{plan: "create-first t.a", before: "t.a", did: "created t.a; deleting t.a", now: "t.a id=2; t.a deposed=k", seen: "t.a id=2"}, "keep t.a"},
		"a twin of the old object":  {failedApply{plan: "create-first t.a", before: "t.a", did: "creating t.a", now: "t.a tainted; t.a deposed=k", tainted: kept}, "delete t.a k; update t.a"},
		"it was tainted already":    {failedApply{plan: "create-first t.a", before: "t.a tainted", did: "creating t.a", now: "t.a tainted", tainted: kept}, "create-first t.a"},

		"a delete that landed":        {failedApply{plan: "delete t.a", before: "t.a", did: "deleting t.a", now: "t.a", seen: "-"}, ""},
		"a delete that only seemed":   {failedApply{plan: "delete t.a", before: "t.a", did: "deleted t.a", now: "t.a", restored: "t.a"}, "delete t.a"},
		"a kept create":               {failedApply{plan: "create t.a", did: "creating t.a", now: "t.a tainted", tainted: kept}, "update t.a"},
		"a kept create that is gone":  {failedApply{plan: "create t.a", did: "creating t.a", now: "t.a tainted", seen: "-", tainted: kept}, "create t.a"},
		"a taint that is not planned": {failedApply{plan: "create t.a", did: "creating t.a", now: "t.a tainted", tainted: replaced, replanned: "keep t.a"}, "!does not replace"},
		"a create to make again":      {failedApply{plan: "create t.a", did: "creating t.a", now: "t.a tainted", tainted: replaced}, "replace t.a"},

		"an update stored as done":   {failedApply{plan: "update t.a", before: "t.a v=old", did: "updating t.a", now: "t.a v=new"}, "!no longer as it was"},
		"an update of what is gone":  {failedApply{plan: "update t.a", before: "t.a", did: "updating t.a", now: "t.a", seen: "-"}, "!no longer as it was"},
		"a create the state lost":    {failedApply{plan: "create t.a", did: "created t.a"}, "!does not agree"},
		"a create someone else made": {failedApply{plan: "create t.a", now: "t.a"}, "!does not agree"},
	})
}

func TestRemainderOfAPrintedPlan(t *testing.T) {
	checkCuts(t, map[string]struct {
		failedApply
		want string
	}{
		"what was not printed": {failedApply{plan: "create t.a", now: "t.c; t.d", next: "create t.a; create t.b; delete t.c; replace t.d"}, "create t.a; keep t.d"},
		"a step that recurs":   {failedApply{plan: "replace t.a; create t.b", before: "t.a", did: "deleted t.a; created t.a", now: "t.a id=2", next: "replace t.a; create t.b"}, "keep t.a; create t.b"},
		"a foreign deposed":    {failedApply{plan: "update t.a", before: "t.a; t.a deposed=k", now: "t.a; t.a deposed=k", next: "update t.a; delete t.a k"}, "update t.a"},
		"its own deposed":      {failedApply{plan: "replace t.a", before: "t.a", did: "created t.a", now: "t.a id=2; t.a deposed=k", next: "keep t.a; delete t.a k"}, "keep t.a; delete t.a k"},
		"falsely gone":         {failedApply{plan: "create t.a", before: "t.a", did: "creating t.a", now: "t.a", restored: "t.a", next: "update t.a"}, "update t.a"},
		"a kept create":        {failedApply{plan: "create t.a", did: "creating t.a", now: "t.a tainted", tainted: kept, next: "replace t.a"}, "update t.a"},

		"a key that reads as a colour": {failedApply{plan: `update t.a`, before: "t.a", now: "t.a", next: `keep t.a; update t.b["x[red]"]`}, "!does not print the key"},
		"a delete of no object":        {failedApply{plan: "delete t.a", next: "keep t.b"}, "!does not agree"},
		"an update has grown":          {failedApply{plan: "update t.a", before: "t.a", now: "t.a", next: "replace t.a"}, "!another action"},
		"an update is a delete":        {failedApply{plan: "update t.a", before: "t.a", now: "t.a", next: "delete t.a"}, "!another action"},
		"a create has vanished":        {failedApply{plan: "create t.a; create t.b", next: "create t.b"}, "!t.a"},
		"a delete has vanished":        {failedApply{plan: "delete t.a", before: "t.a", now: "t.a", next: "keep t.a"}, "!another action"},
	})
}

// The update takes x and y from 1 to 2. Only the first type is listed as making an update in one write.
func TestUpdateThatWasCutOff(t *testing.T) {
	const one, several = "kubernetes_config_map.a", "t.a"
	for name, c := range map[string]struct{ address, seen, want string }{
		"nothing shows":                  {several, "x=1 y=1 z=1", "update"},
		"one write, landed":              {one, "x=2 y=2 z=1", "keep"},
		"one write, and another's edit":  {one, "x=1 y=1 z=7", "update"},
		"landed, and another's edit":     {one, "x=2 y=2 z=7", "keep"},
		"another's edit of the same key": {one, "x=7 y=1 z=1", ""},
		"half of one write":              {one, "x=2 y=1 z=1", ""},
		"several writes, landed":         {several, "x=2 y=2 z=1", ""},
		"several writes, and a change":   {several, "x=1 y=1 z=7", ""},
	} {
		old := c.address + " x=1 y=1 z=1"
		got, err := failedApply{
			plan: "update " + c.address, did: "updating " + c.address, before: old, now: old,
			left: c.address + " x=2 y=2 z=1", seen: c.address + " " + c.seen,
		}.cut()
		if action, _, _ := strings.Cut(got, " "); action != c.want || (err == nil) != (c.want != "") {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}

func TestStartingStateOfASavedPlan(t *testing.T) {
	r := &attempt{
		Plan:     Plan{Before: plantest.State(1, "t.imported", "data.t.a v=1"), saved: &planfile.Plan{}},
		Progress: Progress{Stored: plantest.State(2, "t.made")},
	}
	if base := savedBase(r, rules.Set{}); base.Find("t.imported") == nil || base.Serial != 2 {
		t.Errorf("before any write it is %s", base.Bytes())
	}
	r.Written = true
	if base := savedBase(r, rules.Set{}); base.Find("t.imported") != nil || base.Find("t.made") == nil || base.Find("data.t.a") == nil {
		t.Errorf("after a write it is %s", base.Bytes())
	}
}

func TestAMovedObjectConfirmsTheAccountThoughItsOldAddressIsTaken(t *testing.T) {
	moved := tfplan.Change{Address: "t.new", MovedFrom: "t.old", Action: tfplan.Update}
	a := &attempt{
		Plan:     Plan{Changes: []tfplan.Change{moved}},
		Progress: Progress{Stored: plantest.State(2, "t.old", "t.new")},
		config:   plantest.Must(trace.Load(config.Sources{"": {}})),
		changes:  changes{{Change: moved}},
	}
	if got := addressesOf(chooseSamples(a, nil)); len(got) != 1 || got[0] != "t.new" {
		t.Errorf("the samples are %q", got)
	}
}
