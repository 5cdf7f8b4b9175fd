package report

import "tfmend/rules"

// Rescued announces a step of a rescue. action is "" for one that changes nothing.
func (r *Reporter) Rescued(action, text string) {
	r.Emit(Event{Rule: rules.StateNotSaved, Action: action, Text: text + " (" + rules.StateNotSaved + ")"})
}
