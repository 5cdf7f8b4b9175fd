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
	// LastAskedBy names a boolean input that asks for one more write after the others, and LastStamp
	// the attribute which that write changes. An update that only turns the input on makes just that write.
	LastAskedBy, LastStamp string
}

// CutUpdate is an update that failed, with the object as the provider then stored it.
type CutUpdate struct {
	sent Object
	// landed is set if the update failed only in reading its object back.
	landed bool
}

// CutUpdates returns the failed updates of an apply. s must be as that apply left it.
func (s *State) CutUpdates(p *Progress, errs []Diagnostic) (cut []CutUpdate) {
	for _, address := range p.FailedUpdates() {
		own := slices.DeleteFunc(slices.Clone(errs), func(d Diagnostic) bool { return d.Address != address })
		if o := s.Find(address); o != nil {
			cut = append(cut, CutUpdate{*o, len(own) == 1 && failedWhile(own[0], "reading", "listing tags for")})
		}
	}
	return cut
}

// Complete adds to the object in base, which a refresh has read since, what that refresh cannot
// show. A plan from base then holds the writes that are still owed, and not those that landed.
// before holds the object as it was before the update.
func (c CutUpdate) Complete(base, before *State) {
	found, old, t := base.Find(c.sent.address), before.Find(c.sent.address), TypeOf(c.sent.typ).Update
	if found == nil || old == nil {
		return
	}
	changed := func(name string) bool { return found.differsIn(old, name) }
	switch {
	case c.landed && slices.ContainsFunc(t.Stamps, changed):
		for _, name := range t.Unread {
			// An input that was added or removed is sent again, as the refresh may have read a secret that it hides.
			if value := c.sent.Attribute(name); value.Type != gjson.Null && old.Attribute(name).Type != gjson.Null {
				found.SetAttribute(name, value.Raw)
			}
		}
	case !c.landed && t.LastAskedBy != "" && found.Attribute(t.LastAskedBy).Bool() && !changed(t.LastStamp):
		for name := range c.sent.Attribute("").Map() {
			if changed(name) && c.sent.differsIn(old, name) { // an earlier write has landed
				found.SetAttribute(t.LastAskedBy, "false")
				return
			}
		}
	}
}

func (o *Object) differsIn(old *Object, attribute string) bool {
	return !sameJSON(o.Attribute(attribute).Raw, old.Attribute(attribute).Raw)
}
