package remainder

import (
	"cmp"
	"strings"
	"testing"

	"tfmend/rules"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/plantest"
	"tfmend/wrapper/internal/recovery/verify"
)

// apply describes a failed apply in the words of package plantest.
type apply struct {
	plan, before, did, now string
	// seen is the state after the look. It is now if empty, and "-" holds nothing.
	seen    string
	doubted string
	// tainted is what becomes of a tainted create.
	tainted Status
	// next is the new plan of an apply that had no saved one.
	next string
}

func stateOf(objects string) *rules.State {
	return plantest.State(1, plantest.List(strings.TrimPrefix(objects, "-"))...)
}

// cut makes and verifies the remainder, and returns its changes.
func (a apply) cut() (string, error) {
	before, now, seen := stateOf(a.before), stateOf(a.now), stateOf(cmp.Or(a.seen, a.now))
	evidence := verify.Evidence{Progress: plantest.Progress(plantest.List(a.did)...), Stored: now, Origin: now, Doubted: plantest.List(a.doubted)}
	evidence.Source = plantest.File(plantest.Message(plantest.List(cmp.Or(a.next, a.plan))...), before)
	file := plantest.Must(planfile.Parse(evidence.Source))
	plan := plantest.Must(file.Plan())
	approved := Approved(plan)
	if a.next != "" {
		approved = plantest.Changes(plantest.List(a.plan)...)
		evidence.Printed = &rules.Plan{Changes: approved}
	}
	ledger, err := Reckon(approved, Facts{Progress: evidence.Progress, Before: before, Now: now, Doubted: evidence.Doubted})
	if err != nil {
		return "", err
	}
	ledger, base := ledger.Dispose(func(string) Status { return a.tainted }), now.Clone()
	if err := ledger.TakeLook(base, now, seen); err != nil {
		return "", err
	}
	if a.next != "" {
		plan.Changes, err = OfPrinted(plan, ledger, base)
	} else {
		plan.Changes, err = OfSaved(plan.Changes, ledger, before, base, func(*rules.Object) ([]byte, error) { return []byte{0x80}, nil })
	}
	if err != nil {
		return "", err
	}
	var changes []string
	for _, c := range plan.Changes {
		changes = append(changes, strings.TrimSpace(plantest.Actions[c.Action]+" "+c.Address+" "+c.Deposed))
	}
	return strings.Join(changes, "; "), verify.Remainder(plantest.Must(file.Rewrite(plan, base)), evidence)
}

// A want that starts with "!" is part of an error.
func checkCuts(t *testing.T, cases map[string]struct {
	apply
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

func TestHalfReadObjectTakesTheLook(t *testing.T) {
	const whole = "aws_vpc.a default_network_acl_id=a default_route_table_id=a " +
		"default_security_group_id=a main_route_table_id=a"
	for dependencies, refused := range map[string]bool{`[]`: false, `["aws_vpc.a"]`: true} {
		text := plantest.StateText(1, "t.b", "aws_vpc.a")
		text = strings.Replace(text, `{"attributes"`, `{"dependencies": `+dependencies+`, "attributes"`, 1)
		now := plantest.Must(rules.ParseStateText(text))
		facts := Facts{Progress: plantest.Progress("created aws_vpc.a", "created t.b"), Before: stateOf(""), Now: now}
		ledger, base := plantest.Must(Reckon(plantest.Changes("create aws_vpc.a", "create t.b"), facts)), now.Clone()
		err := ledger.TakeLook(base, now, stateOf(whole))
		if (err != nil) != refused || halfRead(base.Find("aws_vpc.a")) != refused {
			t.Errorf("beside a finished object that depends on %s: got %v and %s",
				dependencies, err, base.Find("aws_vpc.a").Attribute("").Raw)
		}
	}
}

func TestRemainderOfASavedPlan(t *testing.T) {
	checkCuts(t, map[string]struct {
		apply
		want string
	}{
		"nothing began":   {apply{plan: "create t.a; update t.b; delete t.c", before: "t.b; t.c", now: "t.b; t.c"}, "create t.a; update t.b; delete t.c"},
		"all is finished": {apply{plan: "create t.a; update t.b; delete t.c", before: "t.b; t.c", did: "created t.a; updated t.b; deleted t.c", now: "t.a; t.b v=new"}, "keep t.a; keep t.b"},
		"a finished read": {apply{plan: "read data.t.a; read data.t.b", now: "data.t.a"}, "keep data.t.a; read data.t.b"},

		"half a replacement":        {apply{plan: "replace t.a", before: "t.a", did: "deleted t.a; creating t.a"}, "replace t.a"},
		"the old object is deposed": {apply{plan: "create-first t.a", before: "t.a", did: "created t.a; deleting t.a", now: "t.a id=2; t.a deposed=k"}, "delete t.a k; keep t.a"},
		"the deposed one is gone":   {apply{plan: "create-first t.a", before: "t.a", did: "created t.a; deleting t.a", now: "t.a id=2; t.a deposed=k", seen: "t.a id=2"}, "keep t.a"},
		"a twin of the old object":  {apply{plan: "create-first t.a", before: "t.a", did: "creating t.a", now: "t.a tainted; t.a deposed=k", tainted: Kept}, "delete t.a k; update t.a"},
		"it was tainted already":    {apply{plan: "create-first t.a", before: "t.a tainted", did: "creating t.a", now: "t.a tainted", tainted: Kept}, "create-first t.a"},

		"a delete that landed":       {apply{plan: "delete t.a", before: "t.a", did: "deleting t.a", now: "t.a", seen: "-"}, ""},
		"a delete that only seemed":  {apply{plan: "delete t.a", before: "t.a", did: "deleted t.a", now: "t.a", doubted: "t.a"}, "delete t.a"},
		"a kept create":              {apply{plan: "create t.a", did: "creating t.a", now: "t.a tainted", tainted: Kept}, "update t.a"},
		"a kept create that is gone": {apply{plan: "create t.a", did: "creating t.a", now: "t.a tainted", seen: "-", tainted: Kept}, "create t.a"},
		"a create to make again":     {apply{plan: "create t.a", did: "creating t.a", now: "t.a tainted", tainted: Remade}, "replace t.a"},

		"an update stored as done":   {apply{plan: "update t.a", before: "t.a v=old", did: "updating t.a", now: "t.a v=new"}, "!was not put back"},
		"an update of what is gone":  {apply{plan: "update t.a", before: "t.a", did: "updating t.a", now: "t.a", seen: "-"}, "!no longer exists"},
		"a create the state lost":    {apply{plan: "create t.a", did: "created t.a"}, "!not in the state"},
		"a create someone else made": {apply{plan: "create t.a", now: "t.a"}, "!did not report creating"},
	})
}

func TestRemainderOfAPrintedPlan(t *testing.T) {
	checkCuts(t, map[string]struct {
		apply
		want string
	}{
		"what was not printed": {apply{plan: "create t.a", now: "t.c; t.d", next: "create t.a; create t.b; delete t.c; replace t.d"}, "create t.a; keep t.d"},
		"a step that recurs":   {apply{plan: "replace t.a; create t.b", before: "t.a", did: "deleted t.a; created t.a", now: "t.a id=2", next: "replace t.a; create t.b"}, "keep t.a; create t.b"},
		"a foreign deposed":    {apply{plan: "update t.a", before: "t.a; t.a deposed=k", now: "t.a; t.a deposed=k", next: "update t.a; delete t.a k"}, "update t.a"},
		"its own deposed":      {apply{plan: "replace t.a", before: "t.a", did: "created t.a", now: "t.a id=2; t.a deposed=k", next: "keep t.a; delete t.a k"}, "keep t.a; delete t.a k"},
		"falsely gone":         {apply{plan: "create t.a", before: "t.a", did: "creating t.a", now: "t.a", doubted: "t.a", next: "update t.a"}, "update t.a"},
		"a kept create":        {apply{plan: "create t.a", did: "creating t.a", now: "t.a tainted", tainted: Kept, next: "replace t.a"}, "update t.a"},

		"an update has grown":   {apply{plan: "update t.a", before: "t.a", now: "t.a", next: "replace t.a"}, "!would replace it"},
		"an update is a delete": {apply{plan: "update t.a", before: "t.a", now: "t.a", next: "delete t.a"}, "!would delete it"},
		"a create has vanished": {apply{plan: "create t.a; create t.b", next: "create t.b"}, "!t.a: approved was to create it"},
		"a delete has vanished": {apply{plan: "delete t.a", before: "t.a", now: "t.a", next: "keep t.a"}, "!would not"},
	})
}

func TestAnUpdateInFlightStartsFromWhatTheLookRead(t *testing.T) {
	now := stateOf("t.a v=old; t.b v=old")
	ledger := plantest.Must(Reckon(plantest.Changes("update t.a", "update t.b"), Facts{Progress: plantest.Progress("updating t.a"), Before: now, Now: now}))
	base := now.Clone()
	plantest.Must(0, ledger.TakeLook(base, now, stateOf("t.a v=landed; t.b v=drift")))
	if a, b := base.Attribute("t.a", "v"), base.Attribute("t.b", "v"); a != "landed" || b != "old" {
		t.Errorf("the update in flight starts from %s, and the waiting one from %s", a, b)
	}
}

func TestStartingState(t *testing.T) {
	planned, stored := plantest.State(1, "t.imported", "data.t.a v=1"), plantest.State(2, "t.made")
	if base := SavedBase(planned, Stored{State: stored}); base.Find("t.imported") == nil || base.Serial != 2 {
		t.Errorf("before any write it is %s", base.Bytes())
	}
	if base := SavedBase(planned, Stored{State: stored, Written: true}); base.Find("t.imported") != nil || base.Find("t.made") == nil || base.Find("data.t.a") == nil {
		t.Errorf("after a write it is %s", base.Bytes())
	}
	if base := PrintedBase(plantest.State(1, "data.t.a v=2"), planned); base.Find("data.t.a").Attribute("v").Str != "1" {
		t.Errorf("without a saved plan it is %s", base.Bytes())
	}
}
