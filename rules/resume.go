package rules

import (
	"errors"
	"fmt"
	"slices"
)

// Resume describes a failed apply, to decide what a second one may do.
type Resume struct {
	// Approved is the saved plan, or the plan that the apply printed.
	Approved *Plan
	Progress *Progress
	// Before is the state that the apply started from, and Now the state it
	// left, with any mending.
	Before, Now *State
	// ReplaceTainted lists more resource types that hold no data.
	ReplaceTainted []string
	// IsSet reports whether a nested value of a resource type is a set. It is
	// asked only when two lists differ in their order alone. Path holds
	// attribute names and map keys, and "" for an element.
	IsSet func(provider, resourceType string, path []string) bool
}

// CheckCurrent fails unless Now is the state that the saved plan was made from,
// or that state as the failed apply left it. accepted says that Terraform got
// past its own staleness check, which a backend's credential error comes before.
func (r Resume) CheckCurrent(accepted bool) error {
	var was, is State
	if r.Before != nil {
		was = *r.Before
	}
	if r.Now != nil {
		is = *r.Now
	}
	switch {
	case was.Lineage != "" && was.Lineage != is.Lineage:
		return errors.New("the saved plan is stale: it was made for another state")
	case was.Serial == is.Serial && (was.Lineage != "" || len(is.objects) == 0):
		return nil
	case !accepted || is.Serial < was.Serial:
		return fmt.Errorf("the saved plan is stale: it was made at serial %d, and the state is at %d", was.Serial, is.Serial)
	}
	// Nothing tells the serial of an apply's last write, so the content has to:
	// whatever the apply did not start on must be as the plan found it.
	leaving := map[string]bool{}
	for _, c := range r.Approved.Changes {
		leaving[c.Address] = leaving[c.Address] || c.Deposed == "" && (c.Action == Forget || c.Action == Delete)
	}
	for _, o := range slices.Concat(was.objects, is.objects) {
		if _, touched := r.Progress.steps[o.address]; touched || o.deposed != "" {
			continue
		}
		old, now := was.current[o.address], is.current[o.address]
		if now == nil && leaving[o.address] || now.SameValues(old) && now.Tainted() == old.Tainted() {
			continue
		}
		return fmt.Errorf("the saved plan is stale: something else has changed %s in the state", o.address)
	}
	return nil
}

// CheckOutstanding fails if a new plan could not be trusted to show what is
// left to do.
func (r Resume) CheckOutstanding() error {
	if r.Approved.opaque {
		return errors.New("the plan invokes actions or makes changes that tfmend cannot follow")
	}
	for _, address := range r.Progress.FailedUpdates() {
		if o := r.Now.Find(address); o == nil || !o.SameValues(r.Before.SameObject(o)) {
			return fmt.Errorf("the update of %s failed, and its state was not put back", address)
		}
	}
	return nil
}

// Replacements returns the approved replacements that have not happened. They
// must be asked for by name, since Terraform forgets a replace_triggered_by
// replacement once its trigger is applied, and never stores -replace.
func (r Resume) Replacements() []string {
	var addresses []string
	for _, c := range r.Approved.Changes {
		if c.Action == Replace && !r.Progress.steps[c.Address].Created && r.Now.Find(c.Address) != nil {
			addresses = append(addresses, c.Address)
		}
	}
	return addresses
}

// NeedsRefresh reports whether the new plan must refresh, given what was mended.
func (r Resume) NeedsRefresh(edits []Edit) bool {
	// The drift that the plan found is stored by its apply. Without it, a change
	// that corrects the drift would look done.
	if len(r.Approved.drifted) > 0 && r.Now != nil && r.Before != nil && r.Now.Serial == r.Before.Serial {
		return true
	}
	for _, e := range edits {
		// An account that was untainted has only the values it was planned with.
		if e.Rule == DefaultSecret {
			return true
		}
		// Updating an object that has no identity fails as the null one did.
		if e.Rule == NullIdentity && !r.Progress.steps[e.Address].Updated && slices.ContainsFunc(r.Approved.Changes,
			func(c Change) bool { return c.Address == e.Address && c.Action == Update }) {
			return true
		}
	}
	return false
}

// leftTainted reports whether the object at address is one that the failed
// apply made and could not finish.
func (r Resume) leftTainted(address string) bool {
	s, o := r.Progress.steps[address], r.Now.Find(address)
	return s.Creating && !s.Created && o.Tainted() && (s.Deleted > 0 || !o.SameValues(r.Before.Find(address)))
}

// holdsNoData reports whether a half-made object of this type may be destroyed
// though no one approved that. A stateful set is absent because its volumes can
// be set to go with it.
func (r Resume) holdsNoData(resourceType string) bool {
	return TypeOf(resourceType).HoldsNoData || slices.Contains(r.ReplaceTainted, resourceType)
}
