package rules

import (
	"slices"

	"github.com/tidwall/gjson"
)

// UpdateTraits holds what a refresh does not show of a type's update that was cut off. A type
// gets them only if its update reads the object after its writes, and never before.
type UpdateTraits struct {
	// Unread names inputs that the update sends and a refresh does not read back.
	// Stamps names attributes of which the server changes at least one when they arrive.
	Unread, Stamps []string
	// LastAskedBy names a boolean input that asks for one more write after the others. An update that only turns
	// the input on makes just that write. OwesLast reports whether an update was to make it, and did not get to.
	LastAskedBy string
	OwesLast    func(CutUpdate) bool
}

// CutUpdate is an update that failed.
type CutUpdate struct {
	// old is the object before the update, and sent is as the provider stored it afterwards.
	old, sent Object
	failure   Diagnostic
}

// CutUpdates returns the updates of an apply that failed with one error. s must be as that apply left it.
func (s *State) CutUpdates(before *State, p *Progress, errs []Diagnostic) (cut []CutUpdate) {
	for _, address := range p.FailedUpdates() {
		own := slices.DeleteFunc(slices.Clone(errs), func(d Diagnostic) bool { return d.Address != address })
		sent := s.Find(address)
		if sent == nil || len(own) != 1 {
			continue
		}
		if old := before.SameObject(sent); old != nil {
			cut = append(cut, CutUpdate{*old, *sent, own[0]})
		}
	}
	return cut
}

// Address returns the address of the object.
func (c CutUpdate) Address() string { return c.sent.address }

// landed reports whether the update failed only in reading its object back.
func (c CutUpdate) landed() bool { return failedWhile(c.failure, "reading", "listing tags for") }

// changedIn reports whether o differs from the object before the update in one of these attributes.
func (c CutUpdate) changedIn(o *Object, attributes ...string) bool {
	return slices.ContainsFunc(attributes, func(name string) bool {
		was, is := c.old.Attribute(name), o.Attribute(name)
		return !sameJSON(was.Raw, is.Raw) && (!blank(was) || !blank(is))
	})
}

// OwesLastWrite reports whether the update has a write left that no plan shows by itself.
func (c CutUpdate) OwesLastWrite() bool {
	t := TypeOf(c.sent.typ).Update
	return t.OwesLast != nil && c.sent.Attribute(t.LastAskedBy).Bool() && t.OwesLast(c)
}

// Complete adds to the object in base, which a refresh has read since, what that refresh cannot
// show. A plan from base then holds the writes that are still owed, and not those that landed.
func (c CutUpdate) Complete(base *State) {
	found, t := base.Find(c.Address()), TypeOf(c.sent.typ).Update
	switch {
	case found == nil:
	case c.OwesLastWrite():
		found.SetAttribute(t.LastAskedBy, "false")
	case c.landed() && c.changedIn(found, t.Stamps...):
		for _, name := range t.Unread {
			// An input that was added or removed is sent again, as the refresh may have read a secret that it hides.
			if value := c.sent.Attribute(name); value.Type != gjson.Null && c.old.Attribute(name).Type != gjson.Null {
				found.SetAttribute(name, value.Raw)
			}
		}
	}
}
