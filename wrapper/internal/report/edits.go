package report

import "tfmend/rules"

// Edits announces what rules did to the state, in each rule's own words, and where the backup is.
func (r *Reporter) Edits(edits []rules.Edit, backup string) {
	for _, e := range edits {
		rule := rules.Named(e.Rule)
		text := rule.Edit + " (" + rule.Name + ")"
		r.Emit(Event{Addresses: []string{e.Address}, Rule: rule.Name, Action: rule.Action, Text: text})
	}
	r.Announce("the state as it was is in %s", backup)
}
