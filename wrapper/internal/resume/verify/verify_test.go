package verify

import (
	"cmp"
	"strings"
	"testing"

	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/plantest"
)

func file(message []byte, state *tfstate.State) *planfile.File {
	return plantest.Must(planfile.Parse(plantest.File(message, state)))
}

func TestAWrongRemainderIsRefused(t *testing.T) {
	list := plantest.List
	const plan = "create t.made; create t.new; update t.sent; update t.next; delete t.old; keep t.same; read data.t.late"
	const right = "keep t.made; create t.new; keep t.sent; update t.next; delete t.old; keep t.same; read data.t.late"
	const stored = "t.made; t.sent v=new; t.next; t.old; t.same v=1"
	for name, c := range map[string]struct {
		// The right remainder is edited by replacing from with to, and so is its state.
		from, to, stateFrom, stateTo string
		serial                       int
		extra                        []byte
		want                         string
	}{
		"the right one":          {},
		"a finished create":      {from: "keep t.made", to: "create t.made", want: "t.made is not an approved"},
		"a finished update":      {from: "keep t.sent", to: "update t.sent", want: "t.sent is not an approved"},
		"an unapproved delete":   {from: "keep t.same", to: "delete t.same", want: "t.same is not an approved"},
		"an unapproved update":   {from: "keep t.same", to: "update t.same", want: "t.same is not an approved"},
		"an unapproved create":   {from: "keep t.same", to: "create t.other", want: "t.other is not an approved"},
		"a grown update":         {from: "update t.next", to: "replace t.next", want: "t.next is not an approved"},
		"a foreign deposed":      {from: "keep t.same", to: "delete t.same k", stateFrom: "t.old", stateTo: "t.old; t.same deposed=k", want: "t.same is not an approved"},
		"another read":           {from: "keep t.same", to: "read data.t.other", want: "data.t.other is not an approved"},
		"a change twice":         {from: "keep t.same", to: "create t.new", want: "two changes"},
		"a dropped create":       {from: "create t.new; ", want: "t.new is neither"},
		"a dropped update":       {from: "update t.next", to: "keep t.next", want: "t.next is neither"},
		"a dropped delete":       {from: "delete t.old; ", want: "t.old is neither"},
		"a dropped read":         {from: "; read data.t.late", want: "data.t.late is neither"},
		"a deposed one left":     {stateFrom: "t.old", stateTo: "t.old; t.made deposed=k", want: "t.made is neither"},
		"a create of what is":    {stateFrom: "t.old", stateTo: "t.old; t.new", want: "t.new is not an approved"},
		"a target":               {extra: plantest.Field(5, []byte("t.new")), want: "not the plan's"},
		"a stale state":          {serial: 1, want: "does not start from the stored state"},
		"a state that loses one": {stateFrom: "; t.same v=1", want: "does not hold t.same"},
		"a state that undoes":    {stateFrom: "v=new", stateTo: "v=old", want: "does not hold t.sent"},
		"a state that taints":    {stateFrom: "v=1", stateTo: "v=1 tainted", want: "does not hold t.same"},
	} {
		edit := func(text, from, to string) []string { return list(strings.Replace(text, from, to, 1)) }
		now := plantest.State(2, list(stored)...)
		rest := file(append(plantest.Message(edit(right, c.from, c.to)...), c.extra...),
			plantest.State(cmp.Or(c.serial, 2), edit(stored, c.stateFrom, c.stateTo)...))
		for _, printed := range []*tfplan.Plan{nil, {Changes: plantest.Changes(list(plan)[:5]...)}} {
			err := Remainder(rest, Evidence{
				Source: file(plantest.Message(list(plan)...), now), Printed: printed,
				Progress: plantest.Progress("created t.made", "updated t.sent"), Stored: now, Origin: now,
			})
			if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s, printed %t: got %v, want %q", name, printed != nil, err, c.want)
			}
		}
	}
}

func TestOtherValuesThanTheApprovedOnesAreRefused(t *testing.T) {
	for _, change := range []string{"create t.new", "update t.a", "replace t.a", "delete t.a"} {
		now, approved := plantest.State(1, "t.a"), plantest.Message(change)
		other := []byte(strings.Replace(string(approved), "\xa3old", "\xa3odd", 1))
		evidence := Evidence{Source: file(approved, now), Progress: plantest.Progress(), Stored: now, Origin: now}
		if Remainder(evidence.Source, evidence) != nil || Remainder(file(other, now), evidence) == nil {
			t.Errorf("%s: want only the approved values to pass", change)
		}
	}
}
