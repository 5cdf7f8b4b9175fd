package recovery

import (
	"errors"
	"fmt"
	"slices"

	"tfmend/rules"
)

// refusedWrite is a request for a change at which an update was cut off.
type refusedWrite struct{ address, request string }

// owed returns the refused writes of this attempt and of earlier ones, but for those whose update it finished.
func (a Attempt) owed() []refusedWrite {
	owed := slices.Clone(a.Owed)
	for i, d := range a.Errors {
		// Only dead credentials prove that a write did not land. After a timeout it may have.
		write := refusedWrite{d.Address, rules.RefusedWrite(d)}
		if write.request != "" && a.Verdicts[i].Asks(rules.Distrust) && a.Progress.Steps(d.Address).Updating &&
			!slices.Contains(owed, write) {
			owed = append(owed, write)
		}
	}
	return slices.DeleteFunc(owed, func(w refusedWrite) bool {
		return a.Progress.Steps(w.address).Updated && !rules.NeverPlanned(w.request)
	})
}

// checkNothingOwed fails if a resume that succeeded has not made a write that an update was refused.
// A provider makes some writes only in the wake of another, and no plan shows them once that has landed.
func (a Attempt) checkNothingOwed() error {
	var problems []error
	for _, w := range a.owed() {
		problems = append(problems, fmt.Errorf("%s: its update was cut off at the request %s, which no plan shows; "+
			"check the object, and make that request by hand. The rest of the plan is applied", w.address, w.request))
	}
	return errors.Join(problems...)
}
