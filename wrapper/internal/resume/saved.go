package resume

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/rules"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/tfcli"
)

// cutSaved cuts the remainder from the approved plan file.
func cutSaved(r runner, a *attempt) (cut, error) {
	c := cut{plan: a.saved, source: a.file, base: savedBase(a, r.Rules.Set), origin: a.current()}
	seen, err := refresh(r, a, c.base)
	if err != nil {
		return c, err
	}
	files, err := renewPlan(a.saved, seen.plan, r.inputs)
	renewed := renewal{r.inputs.Renewed, renewData(a.config, c.base, seen.state), files}
	if err := cmp.Or(err, checkRenewed(a, renewed), checkFiles(r.Job, a), checkRestored(a, c.base)); err != nil {
		return c, err
	}
	replacing, err := planReplacements(r, a, c.base)
	if err != nil {
		return c, err
	}
	c.plan.Changes, err = restOfSaved(a, c.base, replacing)
	return c, err
}

// planReplacements plans the tainted objects that are to be replaced, if base still has any. A replacement
// holds its old object, packed by the provider's schema, and that is all that is taken from this plan.
func planReplacements(r runner, a *attempt, base *tfstate.State) (*planfile.Plan, error) {
	addresses := a.changes.where(func(c change) bool { return c.status == replaced && base.Find(c.Address) != nil })
	if len(addresses) == 0 {
		return nil, nil
	}
	plan, err := planOnly(r, a, addresses...)
	// Half-way through an apply an output may fail, which does no harm if each object has its entry.
	unplanned := slices.ContainsFunc(addresses, func(address string) bool { return plan.Find(address).Address == "" })
	if _, failed := errors.AsType[tfcli.Failure](err); err != nil && (!failed || unplanned) {
		return nil, fmt.Errorf("planning again failed: %w", err)
	}
	return plan, nil
}

// savedBase returns the state from which the rest of a saved plan starts.
func savedBase(a *attempt, set rules.Set) *tfstate.State {
	base := a.current().Clone()
	if !a.Written {
		set.Repair(base, a.Errors)
		if a.Stored != nil {
			base.Serial = a.Stored.Serial // a repair may have raised it
		}
	}
	// A destroy drops data sources from the state, and its providers still need them.
	for _, read := range a.Before.DataSources() {
		if base.Find(read.Address()) == nil {
			base.Put(read)
		}
	}
	return base
}

// restOfSaved returns the entries that are left of the saved plan. base is the state that they
// will be applied to, and replacing is a new plan of the tainted objects that are to be replaced.
func restOfSaved(a *attempt, base *tfstate.State, replacing *planfile.Plan) (rest []planfile.Change, _ error) {
	index, deposed := a.changes.index(), deposedKeys(base)
	for _, entry := range a.saved.Changes {
		c, listed := index[objectKey{entry.Address, entry.Deposed}]
		object := base.Find(entry.Address)
		for _, key := range c.deposing {
			if slices.Contains(deposed[entry.Address], key) {
				rest = append(rest, entry.DeletingDeposed(key))
			}
		}
		switch {
		case readAlready(entry, base) && a.Before.Find(entry.Address) == nil:
			entry = entry.Finished()
		case !listed:
		case c.removes():
			if entry.Deposed == "" && object == nil ||
				entry.Deposed != "" && !slices.Contains(deposed[entry.Address], entry.Deposed) {
				continue
			}
		case c.made():
			entry = entry.Finished()
		case object == nil: // nothing was made, or it is gone again
		case c.status == kept, c.updatedButForIdentity():
			entry = entry.Blanked(planfile.Update)
		case c.status == replaced:
			old := replacing.Find(c.Address)
			if old.Plain().Action != tfplan.Replace {
				return nil, stop([]string{c.Address}, "a new plan does not replace the tainted object of %s", c.Address)
			}
			entry = entry.Replacing(old, object.CreatesFirst())
		}
		rest = append(rest, entry)
	}
	return rest, nil
}

// readAlready reports whether the entry is for a deferred read that has been made by now.
func readAlready(entry planfile.Change, base *tfstate.State) bool {
	return entry.Action == planfile.Read && !entry.InCheck() && base.Find(entry.Address) != nil
}
