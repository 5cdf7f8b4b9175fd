package resume

import (
	"errors"
	"fmt"
	"slices"

	"tfmend/internal/addr"
	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/rules"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/trace"
)

// Plan is an approved plan.
type Plan struct {
	Changes []tfplan.Change
	// Before is the state that it starts from. For a printed plan, that is as it was before the plan's refresh.
	Before *tfstate.State

	// file and saved are nil if the apply printed its own plan.
	file  *planfile.File
	saved *planfile.Plan
}

// ReadPlan returns the plan in a file or, if that is nil, the one that an apply printed.
func ReadPlan(file *planfile.File, before *tfstate.State, printed *tfplan.Progress) (Plan, error) {
	if err := printed.Check(); err != nil {
		return Plan{}, err
	}
	if file == nil {
		plan, err := printed.Plan()
		if err != nil {
			return Plan{}, err
		}
		return Plan{Changes: plan.Changes, Before: before}, nil
	}
	if before == nil {
		return Plan{}, errors.New("the state inside the plan file cannot be read")
	}
	saved, err := file.Plan()
	if err != nil {
		return Plan{}, fmt.Errorf("the plan file: %w", err)
	}
	return Plan{saved.Approved(), before, file, saved}, nil
}

// Progress is how far the apply of a plan has got. With only Stored set, it has not begun.
type Progress struct {
	Reported tfplan.Progress
	// Verdicts has one verdict for each of the Errors.
	Errors   []rules.Diagnostic
	Verdicts []rules.Verdict

	// Stored is the state in the backend, repaired. Unrepaired has the objects that the apply began on, and
	// the restored ones, as the apply left them.
	Stored, Unrepaired *tfstate.State
	// Written is set if the apply has written the state.
	Written bool
	// Restored lists the resources that the repair put back in the state, or took an identity from.
	Restored []string
}

// attempt is the apply that is to be resumed.
type attempt struct {
	Plan
	Progress
	config  *trace.Config
	dir     config.Dir
	changes changes
}

// current is the state that the apply has got to. Until that is written, only a saved
// plan's own state holds the plan's imports, moves and drift.
func (a *attempt) current() *tfstate.State {
	if a.saved != nil && !a.Written {
		return a.Before
	}
	return a.Stored
}

// unsure returns the addresses whose objects may not be as the state has them.
func (a *attempt) unsure() []string {
	return a.changes.where(func(c change) bool {
		exists := c.Deposed != "" || a.Stored.Find(c.Address) != nil
		switch {
		case c.Updating && c.writeOnly: // a refresh could store the value
			return false
		case c.status == finished: // Helm hides that it could not record the end of an operation
			return len(c.deposing) > 0 || exists && addr.Type(c.Address) == helmRelease
		default:
			return exists && (c.status != waiting || c.restored)
		}
	})
}

// pendingMoves returns both ends of each move that is not stored. Terraform refuses a targeted plan without them.
func (a *attempt) pendingMoves() (addresses []string) {
	for _, c := range a.Changes {
		if c.MovedFrom != "" && a.Stored.Find(c.MovedFrom) != nil {
			addresses = append(addresses, c.MovedFrom, c.Address)
		}
	}
	return addresses
}

// replacements returns the addresses for which a new plan from base needs -replace. Terraform forgets a
// replace_triggered_by once its trigger is applied, and never stores -replace. given are the user's flags.
func (a *attempt) replacements(base *tfstate.State, given config.Flags) []string {
	falselyGone := a.changes.where(func(c change) bool {
		return c.Action == tfplan.Create && c.status == cutOff && base.Find(c.Address) != nil
	})
	// A replacement that was printed only because something was falsely gone is not wanted. The new plan makes
	// it again by itself, unless a flag or another trigger had asked for it. A saved plan may have had any flag.
	forced := func(address string) bool {
		return a.saved != nil || slices.ContainsFunc(given.Only("replace"), func(f config.Flag) bool {
			return trace.SetOf(f.Value).Has(address)
		}) || slices.ContainsFunc(trace.Triggers(a.config, address), func(t trace.Trigger) bool {
			return slices.ContainsFunc(a.changes, func(c change) bool {
				return t.On.Has(c.Address) && !slices.Contains(falselyGone, c.Address)
			})
		})
	}
	return a.changes.where(func(c change) bool {
		o := base.Find(c.Address)
		return c.Action == tfplan.Replace && (c.status == waiting || c.status == cutOff) && o != nil &&
			(!slices.ContainsFunc(falselyGone, o.DependsOn) || forced(c.Address))
	})
}

const helmRelease = "helm_release"

// status is how far an approved change has got.
type status int

const (
	// waiting is for a change that never began.
	waiting status = iota
	// cutOff is for one that began and was not reported complete.
	cutOff
	// tainted is for a create that left a tainted object. That is then kept, or replaced, or stops the resume.
	tainted
	kept
	replaced
	// landed is for an update that was cut off, and that the refresh shows to be made.
	landed
	// finished is for a change that was reported complete. The old object of a replacement may still be deposed.
	finished
)

// change is an approved change that creates, updates, replaces, deletes or forgets something.
type change struct {
	tfplan.Change
	tfplan.Steps
	status status
	// object is the one at its address in the state that the apply has got to, or nil.
	object *tfstate.Object
	// verdicts are those of its errors.
	verdicts []rules.Verdict
	// restored is set if the repair has put the object back, or taken its identity.
	restored bool
	// writeOnly is set for a create or an update with a write-only argument that began and did not finish.
	writeOnly bool
	// deposing holds the keys of the objects that the apply set aside and has yet to delete.
	deposing []string
	// maybeDeposed is set for a delete at an address that had deposed objects. A
	// -json run prints the delete of one under the address alone.
	maybeDeposed bool
}

func (c change) made() bool    { return c.status == finished || c.status == landed }
func (c change) done() bool    { return c.made() && len(c.deposing) == 0 }
func (c change) creates() bool { return c.Action == tfplan.Create || c.Action == tfplan.Replace }
func (c change) removes() bool { return c.Action == tfplan.Delete || c.Action == tfplan.Forget }

// inDelete reports whether a delete began and did not end, or only seemed to.
func (c change) inDelete() bool { return c.Deleting && (c.Deleted == 0 || c.restored) }

// failedByItself reports whether it has an error that did not come from dead credentials or a damaged state.
func (c change) failedByItself() bool {
	return slices.ContainsFunc(c.verdicts, func(v rules.Verdict) bool { return !v.Asks(rules.Recheck | rules.Repair) })
}

// updatedButForIdentity reports whether an update ran to its end, and failed only on a damaged identity.
func (c change) updatedButForIdentity() bool { return c.Updating && asks(c.verdicts, rules.Repair) }

func asks(verdicts []rules.Verdict, need rules.Need) bool {
	return slices.ContainsFunc(verdicts, func(v rules.Verdict) bool { return v.Asks(need) })
}

type changes []change

// where returns the addresses of the changes for which is holds.
func (cs changes) where(is func(change) bool) (addresses []string) {
	for _, c := range cs {
		if is(c) {
			addresses = append(addresses, c.Address)
		}
	}
	return addresses
}

func (cs changes) with(s status) []string {
	return cs.where(func(c change) bool { return c.status == s })
}

// toWrite returns the addresses whose arguments the remainder will evaluate.
func (cs changes) toWrite() []string {
	return cs.where(func(c change) bool { return !c.made() && !c.removes() })
}

type objectKey struct{ address, deposed string }

// index finds changes by their object. The delete of a deposed object that is printed under
// the address alone must not hide the current object's change.
func (cs changes) index() map[objectKey]change {
	index := map[objectKey]change{}
	for _, c := range cs {
		if _, taken := index[objectKey{c.Address, c.Deposed}]; !taken || c.Action != tfplan.Delete {
			index[objectKey{c.Address, c.Deposed}] = c
		}
	}
	return index
}

func deposedKeys(s *tfstate.State) map[string][]string {
	keys := map[string][]string{}
	for _, o := range s.Objects() {
		if key := o.Deposed(); key != "" {
			keys[o.Address()] = append(keys[o.Address()], key)
		}
	}
	return keys
}
