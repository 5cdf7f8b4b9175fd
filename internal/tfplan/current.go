package tfplan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"tfmend/internal/tfstate"
)

// CheckCurrent fails unless now is before, the state that a saved plan was made from,
// or that state as the failed apply left it. accepted says that Terraform got
// past its own staleness check, which a backend's credential error comes before.
func (p *Progress) CheckCurrent(approved []Change, before, now *tfstate.State, accepted bool) error {
	was, is := cmp.Or(before, tfstate.Empty()), cmp.Or(now, tfstate.Empty())
	switch {
	case was.Lineage != "" && was.Lineage != is.Lineage:
		return errors.New("the saved plan is stale: it was made for another state")
	case was.Serial == is.Serial && (was.Lineage != "" || len(is.Objects()) == 0):
		return nil
	case !accepted || is.Serial < was.Serial:
		return fmt.Errorf("the saved plan is stale: it was made at serial %d, and the state is at %d",
			was.Serial, is.Serial)
	}
	// Terraform does not report the serial of an apply's last write, so the content is
	// checked instead: whatever the apply did not start on must be as the plan found it.
	leaving := map[string]bool{}
	for _, c := range approved {
		leaving[c.Address] = leaving[c.Address] || c.Deposed == "" && (c.Action == Forget || c.Action == Delete)
	}
	for _, o := range slices.Concat(was.Objects(), is.Objects()) {
		if _, touched := p.steps[o.Address()]; touched || o.Deposed() != "" {
			continue
		}
		old, held := was.Find(o.Address()), is.Find(o.Address())
		if held == nil && leaving[o.Address()] || held.SameValues(old) && held.Tainted() == old.Tainted() {
			continue
		}
		return fmt.Errorf("the saved plan is stale: something else has changed %s in the state", o.Address())
	}
	return nil
}
