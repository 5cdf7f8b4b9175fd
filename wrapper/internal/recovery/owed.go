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
	for _, d := range a.Errors {
		write := refusedWrite{d.Address, rules.RefusedWrite(d)}
		if write.request != "" && a.Progress.Steps(d.Address).Updating && !slices.Contains(owed, write) {
			owed = append(owed, write)
		}
	}
	return slices.DeleteFunc(owed, func(w refusedWrite) bool { return a.Progress.Steps(w.address).Updated })
}

// checkNothingOwed fails if a resume that succeeded found nothing to do for an update that was refused a write.
// A provider makes some writes, such as starting an instance again, only after another, and no plan shows them.
func (a Attempt) checkNothingOwed() error {
	var problems []error
	for _, w := range a.owed() {
		problems = append(problems, fmt.Errorf("%s: its update was cut off at the request %s, and Terraform sees "+
			"nothing left to do; make that request by hand. The rest of the plan is applied", w.address, w.request))
	}
	return errors.Join(problems...)
}
