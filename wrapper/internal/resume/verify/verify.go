// Package verify checks a remainder before it is applied: each approved change is
// finished or in it, and nothing else is. It shares no code with packages
// resume and planfile, so that a mistake in them is not repeated here.
package verify

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"tfmend/internal/addr"
	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/wrapper/internal/state"
)

// Evidence is what a remainder is checked against.
type Evidence struct {
	// Source is the plan file that the remainder was cut from.
	Source []byte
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

type checker struct {
	Evidence
	// approved holds the actions that were approved at each address, and source the entries of Source.
	approved map[string][]tfplan.Action
	source   map[object]entry
	left     map[object]entry
	// held holds the objects of the remainder's state.
	held    map[object]*tfstate.Object
	deposed map[string][]object
	start   *tfstate.State
}

// Remainder fails unless the plan file in data does exactly what is left to do.
func Remainder(data []byte, e Evidence) error {
	source, err1 := readPlan(e.Source)
	rest, err2 := readPlan(data)
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	if source.fixed != rest.fixed || !maps.Equal(source.members, rest.members) {
		return errors.New("its configuration, mode or targets are not the plan's")
	}
	text, err := rest.member("tfstate")
	if err != nil {
		return err
	}
	c := checker{
		Evidence: e, approved: map[string][]tfplan.Action{}, source: map[object]entry{}, left: map[object]entry{},
		held: map[object]*tfstate.Object{}, deposed: map[string][]object{},
	}
	if c.start, err = state.Parse(text); err != nil || c.start == nil {
		return errors.New("its state cannot be read")
	}
	for _, o := range c.start.Objects() {
		here := object{o.Address(), o.Deposed()}
		if c.held[here] = o; here.deposed != "" {
			c.deposed[here.address] = append(c.deposed[here.address], here)
		}
	}
	for _, en := range source.entries {
		c.source[object{en.address, en.deposed}] = en
	}
	for _, en := range rest.entries {
		if _, twice := c.left[object{en.address, en.deposed}]; twice {
			return fmt.Errorf("it has two changes for %s", en.address)
		}
		c.left[object{en.address, en.deposed}] = en
	}
	changes := c.approvedChanges(source)
	for _, a := range changes {
		c.approved[a.Address] = append(c.approved[a.Address], a.Action)
	}
	for _, en := range rest.entries {
		if !c.allows(en) {
			return fmt.Errorf("its change of %s is not an approved, outstanding one", en.address)
		}
	}
	for _, a := range changes {
		if !c.covers(a) {
			return fmt.Errorf("the approved change of %s is neither finished nor in it", a.Address)
		}
	}
	for _, en := range source.entries {
		if _, left := c.left[object{en.address, ""}]; en.action == read && !left && c.start.Find(en.address) == nil {
			return fmt.Errorf("%s is neither read nor in it", en.address)
		}
	}
	return c.checkState()
}

func actionOf(e entry) tfplan.Action {
	return map[uint64]tfplan.Action{
		noOp: tfplan.NoOp, create: tfplan.Create, update: tfplan.Update, remove: tfplan.Delete,
		removeThenCreate: tfplan.Replace, createThenRemove: tfplan.Replace, forget: tfplan.Forget,
	}[e.action]
}

func (c checker) approvedChanges(source plan) (changes []tfplan.Change) {
	if c.Printed != nil {
		return c.Printed.Changes
	}
	for _, e := range source.entries {
		if addr.Managed(e.address) {
			changes = append(changes, tfplan.Change{Address: e.address, Deposed: e.deposed, Action: actionOf(e)})
		}
	}
	return changes
}

// allows reports whether an entry of the remainder may be applied.
func (c checker) allows(e entry) bool {
	source, inSource := c.source[object{e.address, e.deposed}]
	steps, action, exists := c.Progress.Steps(e.address), actionOf(e), c.held[object{e.address, e.deposed}] != nil
	approved := func(actions ...tfplan.Action) bool {
		return slices.ContainsFunc(c.approved[e.address], func(a tfplan.Action) bool {
			return slices.Contains(actions, a)
		})
	}
	// Without a saved plan no values were approved. With one, an entry is as approved, byte for byte.
	asApproved := c.Printed != nil && inSource || source.whole == e.whole
	halfMade := steps.Creating && !steps.Created && c.Stored.Find(e.address).Tainted() &&
		approved(tfplan.Create, tfplan.Replace)
	restored := slices.Contains(c.Restored, e.address)
	switch {
	case !addr.Managed(e.address):
		return source.whole == e.whole || source.action == read && e.action == noOp && c.start.Find(e.address) != nil
	case action == tfplan.NoOp:
		return inSource
	case e.deposed != "":
		return exists && (approved(action) && asApproved ||
			action == tfplan.Delete && approved(tfplan.Replace) && steps.Creating)
	case action == tfplan.Delete || action == tfplan.Forget:
		return exists && approved(action) && asApproved
	case steps.Created || steps.Updated || slices.Contains(c.Landed, e.address):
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
	left := c.left[here].action != noOp
	switch a.Action {
	case tfplan.Create, tfplan.Replace:
		if slices.ContainsFunc(c.deposed[a.Address], func(o object) bool { return c.left[o].action == noOp }) {
			return false
		}
		return left || steps.Created && c.held[here] != nil
	case tfplan.Update:
		return left || steps.Updated || steps.Updating && slices.Contains(c.Landed, a.Address)
	case tfplan.Delete, tfplan.Forget:
		// A -json run prints the delete of a deposed object under the address alone.
		return left || c.held[here] == nil || c.Printed != nil && a.Deposed == "" && c.source[here].action != remove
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
		if now == nil && o.Deposed() != "" && slices.Contains(c.approved[o.Address()], tfplan.Delete) {
			continue // the refresh found it gone
		}
		if (!touched || finished) && (!now.SameValues(o) || now.Tainted() != o.Tainted()) {
			return fmt.Errorf("its state does not hold %s as it is stored", o.Address())
		}
	}
	return nil
}
