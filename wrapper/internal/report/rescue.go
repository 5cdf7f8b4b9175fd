package report

import (
	"tfmend/rules"
	"tfmend/wrapper/internal/config"
)

// Rescue is what a rescue did. It has the fields of rescue.Result, which converts to it.
type Rescue struct {
	Pushed   bool
	Backup   string
	Removed  bool
	Released string
}

// Rescued announces what a rescue did.
func (r *Reporter) Rescued(done Rescue) {
	announce := func(action, text string) {
		r.Emit(Event{Rule: rules.StateNotSaved, Action: action, Text: text + " (" + rules.StateNotSaved + ")"})
	}
	if done.Pushed {
		announce("pushed", "pushed "+config.ErroredFile+" to the backend")
	}
	if done.Pushed && done.Backup != "" {
		r.Announce("the state as it was is in %s", done.Backup)
	}
	if done.Removed {
		announce("removed", "removed "+config.ErroredFile+", as the backend has all of it")
	}
	if done.Released != "" {
		announce("unlocked", "released this run's state lock "+done.Released)
	}
}
