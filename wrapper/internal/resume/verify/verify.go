// Package verify checks a remainder before it is applied: each approved change is finished or in it,
// and nothing else is. It reads the file that was written, and shares no decision with package resume,
// so that a mistake in choosing or editing the entries is not repeated here.
package verify

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"

	"tfmend/internal/addr"
	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/wrapper/internal/planfile"
)

// Evidence is what a remainder is checked against.
type Evidence struct {
	// Source is the plan file that the remainder was cut from.
	Source *planfile.File
	// Printed is the approved plan if the apply had no saved one. Source is then a new plan.
	Printed *tfplan.Plan
	// Progress is what the failed apply reported.
	Progress *tfplan.Progress
	// Stored is the state in the backend, and Origin the one that the remainder must
	// start from. That is the same, unless it is the state of a plan that no attempt got to.
	Stored, Origin *tfstate.State
	// Restored lists the resources that tfmend has put back in the state, or taken an identity from.
	Restored []string
	// Landed lists the updates that were cut off, and that a refresh has shown to be made.
	Landed []string
}

type object struct{ address, deposed string }

// entry is one resource change of a plan. It has hashes for values, which are as large as the state.
type entry struct {
	tfplan.Change
	reads         bool
	whole, result [sha256.Size]byte
}

// readPlan returns the entries of a plan file, and a hash of what no remainder may change.
func readPlan(file *planfile.File) (entries map[object]entry, fixed [sha256.Size]byte, _ error) {
	plan, err := file.Plan()
	if err != nil {
		return nil, fixed, err
	}
	entries = map[object]entry{}
	for _, c := range plan.Changes {
		here := object{c.Address, c.Deposed}
		if _, twice := entries[here]; twice {
			return nil, fixed, fmt.Errorf("it has two changes for %s", c.Address)
		}
		entries[here] = entry{c.Plain(), c.Action == planfile.Read, sha256.Sum256(c.Bytes()), sha256.Sum256(c.After())}
	}
	const variables, outputs, backend, functionResults, applyable = 2, 4, 13, 22, 25
	return entries, sha256.Sum256(plan.Without(variables, outputs, backend, functionResults, applyable)), nil
}

type checker struct {
	Evidence
	// approved holds the actions that were approved at each address.
	approved map[string][]tfplan.Action
	// source and left hold the entries of Source and of the remainder.
	source, left map[object]entry
	// start is the remainder's state, and held has its objects.
	start *tfstate.State
	held  map[object]*tfstate.Object
}

// Remainder fails unless a plan file does exactly what is left to do.
func Remainder(rest *planfile.File, e Evidence) error {
	source, wasFixed, sourceErr := readPlan(e.Source)
	left, fixed, leftErr := readPlan(rest)
	start, stateErr := rest.State()
	if err := errors.Join(sourceErr, leftErr, stateErr); err != nil {
		return err
	}
	if fixed != wasFixed || !maps.Equal(e.Source.Checksums(), rest.Checksums()) {
		return errors.New("its configuration, mode or targets are not the plan's")
	}
	c := checker{e, map[string][]tfplan.Action{}, source, left, start, map[object]*tfstate.Object{}}
	var changes []tfplan.Change
	if e.Printed != nil {
		changes = e.Printed.Changes
	}
	for here, en := range source {
		if _, inRest := left[here]; en.reads && !inRest && start.Find(en.Address) == nil {
			return fmt.Errorf("%s is neither read nor in it", en.Address)
		}
		if e.Printed == nil && addr.Managed(en.Address) {
			changes = append(changes, en.Change)
		}
	}
	for _, a := range changes {
		c.approved[a.Address] = append(c.approved[a.Address], a.Action)
	}
	for _, o := range start.Objects() {
		here := object{o.Address(), o.Deposed()}
		c.held[here] = o
		if here.deposed != "" && !c.acts(here) && c.approves(here.address, tfplan.Create, tfplan.Replace) {
			return fmt.Errorf("the deposed object of %s is neither deleted nor in it", here.address)
		}
	}
	for _, en := range left {
		if !c.allows(en) {
			return fmt.Errorf("its change of %s is not an approved, outstanding one", en.Address)
		}
	}
	for _, a := range changes {
		if !c.covers(a) {
			return fmt.Errorf("the approved change of %s is neither finished nor in it", a.Address)
		}
	}
	return c.checkState()
}

// approves reports whether any of the actions was approved at an address.
func (c checker) approves(address string, actions ...tfplan.Action) bool {
	return slices.ContainsFunc(c.approved[address], func(a tfplan.Action) bool { return slices.Contains(actions, a) })
}

// acts reports whether the remainder does anything to an object.
func (c checker) acts(o object) bool {
	en, found := c.left[o]
	return found && en.Action != tfplan.NoOp
}

// allows reports whether an entry of the remainder may be applied.
func (c checker) allows(e entry) bool {
	source, inSource := c.source[object{e.Address, e.Deposed}]
	steps, action, exists := c.Progress.Steps(e.Address), e.Action, c.held[object{e.Address, e.Deposed}] != nil
	approved := func(actions ...tfplan.Action) bool { return c.approves(e.Address, actions...) }
	// Without a saved plan no values were approved. With one, an entry is as approved, byte for byte.
	asApproved := c.Printed != nil && inSource || source.whole == e.whole
	halfMade := steps.Creating && !steps.Created && c.Stored.Find(e.Address).Tainted() &&
		approved(tfplan.Create, tfplan.Replace)
	restored := slices.Contains(c.Restored, e.Address)
	switch {
	case !addr.Managed(e.Address):
		return source.whole == e.whole || source.reads && action == tfplan.NoOp && c.start.Find(e.Address) != nil
	case action == tfplan.NoOp:
		return inSource
	case e.Deposed != "":
		return exists && (approved(action) && asApproved ||
			action == tfplan.Delete && approved(tfplan.Replace) && steps.Creating)
	case action == tfplan.Delete || action == tfplan.Forget:
		return exists && approved(action) && asApproved
	case steps.Created || steps.Updated || slices.Contains(c.Landed, e.Address):
		return false
	case action == tfplan.Create:
		return !exists && approved(tfplan.Create, tfplan.Replace) && asApproved
	case action == tfplan.Replace:
		return approved(tfplan.Replace) && asApproved && !halfMade ||
			halfMade && (c.Printed != nil || source.result == e.result)
	case action == tfplan.Update && c.Printed != nil:
		return exists && (approved(tfplan.Update, tfplan.Replace) || halfMade || restored && approved(tfplan.Create))
	case action == tfplan.Update:
		return exists && (halfMade || approved(tfplan.Update) && (asApproved || steps.Updating && restored))
	default:
		return false
	}
}

// covers reports whether an approved change is finished, or will be by the remainder.
func (c checker) covers(a tfplan.Change) bool {
	steps, here := c.Progress.Steps(a.Address), object{a.Address, a.Deposed}
	left := c.acts(here)
	switch a.Action {
	case tfplan.Create, tfplan.Replace:
		return left || steps.Created && c.held[here] != nil
	case tfplan.Update:
		return left || steps.Updated || steps.Updating && slices.Contains(c.Landed, a.Address)
	case tfplan.Delete, tfplan.Forget:
		// A -json run prints the delete of a deposed object under the address alone.
		return left || c.held[here] == nil || c.Printed != nil && a.Deposed == "" && c.source[here].Action != tfplan.Delete
	default:
		return true
	}
}

// checkState fails if applying the remainder would lose or alter an object that it has no business with.
func (c checker) checkState() error {
	if c.Stored != nil &&
		(c.start.Serial != c.Stored.Serial || c.start.Lineage != "" && c.start.Lineage != c.Stored.Lineage) {
		return errors.New("it does not start from the stored state")
	}
	for _, o := range c.Origin.Objects() {
		steps, now := c.Progress.Steps(o.Address()), c.held[object{o.Address(), o.Deposed()}]
		touched := steps.Creating || steps.Updating || steps.Deleting || slices.Contains(c.Restored, o.Address())
		finished := o.Deposed() == "" && (steps.Created || steps.Updated)
		if now == nil && o.Deposed() != "" && c.approves(o.Address(), tfplan.Delete) {
			continue // the refresh found it gone
		}
		if (!touched || finished) && (!now.SameValues(o) || now.Tainted() != o.Tainted()) {
			return fmt.Errorf("its state does not hold %s as it is stored", o.Address())
		}
	}
	return nil
}
