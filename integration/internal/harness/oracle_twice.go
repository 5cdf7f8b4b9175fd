//go:build unix

package harness

import (
	"fmt"
	"slices"
	"strings"
)

// WriteOnlyMark begins each write-only value of a scenario, so that a leak of one shows.
const WriteOnlyMark = "write-only-"

// Twice is the second oracle: what a user gets without tfmend. It runs plain Terraform
// with the expiry and, if that fails, calls again, which signs in and applies.
func (t Trial) Twice(again func()) Outcome {
	t.t.Helper()
	t.Expire()
	run := t.Plain()
	if run.Code != 0 {
		again()
	}
	return run.Outcome()
}

// MendedNoWorse is [Trial.Mended], and checks that, whatever its exit code, the run destroyed, duplicated,
// leaked or reverted nothing that plain Terraform run twice would have spared. What an unbroken
// apply does too is no harm, so twice is called only if the run did something else.
//
// A second apply replaces every tainted object, but which are tainted varies with Terraform's order. So
// the writes whose names contain one of replaceable are no harm if the run has announced a replacement.
func (t Trial) MendedNoWorse(unbroken Outcome, twice func() Outcome, replaceable ...string) Run {
	t.t.Helper()
	var before facts
	before.addHoldings(t.Servers)
	run := t.Mended()
	if strings.Contains(run.Stdout+run.Stderr, WriteOnlyMark) {
		t.t.Errorf("a write-only value was printed\n%s", run)
	}
	start, got := Outcome{Facts: before.masked(t.mask)}, run.Outcome()
	harms := got.Harms(start, unbroken)
	if strings.Contains(run.Messages(), "replacing it") {
		harms = slices.DeleteFunc(harms, func(harm string) bool {
			return slices.ContainsFunc(replaceable, func(write string) bool { return strings.Contains(harm, write) })
		})
	}
	if len(harms) > 0 {
		spared := got.Harms(start, twice())
		harms = slices.DeleteFunc(harms, func(harm string) bool { return !slices.Contains(spared, harm) })
	}
	if len(harms) > 0 {
		t.t.Errorf("the run did worse than plain Terraform run twice:\n%s\n%s", strings.Join(harms, "\n"), run)
	}
	return run
}

// Harms lists what o has and other lacks: a write or a provisioner that ran more often, a write-only
// value in the state, or a changed value that other left as it was at the start.
func (o Outcome) Harms(start, other Outcome) (harms []string) {
	for _, fact := range o.Facts {
		switch kind, _, _ := strings.Cut(fact.Name, " "); {
		case (kind == "landed" || kind == "ran") && o.times(fact.Name) > other.times(fact.Name):
			harms = append(harms, "too often: "+fact.String())
		case kind != "holds" && strings.Contains(fact.Value, WriteOnlyMark) && other.value(fact.Name) == "":
			harms = append(harms, "leaked: "+fact.Name)
		}
	}
	for _, fact := range start.Facts {
		// An object that is gone shows among the writes, and a UUID is only known by where else it is.
		object, _, _ := strings.Cut(fact.Name, ".")
		if o.value(object) != "" && !strings.Contains(fact.Value, "(uuid") &&
			slices.Contains(other.Facts, fact) && !slices.Contains(o.Facts, fact) {
			harms = append(harms, "reverted: "+fact.String())
		}
	}
	return harms
}

func (o Outcome) value(name string) string {
	if i := slices.IndexFunc(o.Facts, func(f Fact) bool { return f.Name == name }); i >= 0 {
		return o.Facts[i].Value
	}
	return ""
}

// times adds up the counts of a name, which several writes share once their ids are masked.
func (o Outcome) times(name string) (sum int) {
	for _, fact := range o.Facts {
		var n int
		if _, err := fmt.Sscan(fact.Value, &n); err == nil && fact.Name == name {
			sum += n
		}
	}
	return sum
}
