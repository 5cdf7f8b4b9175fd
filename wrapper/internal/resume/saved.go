package resume

import (
	"cmp"
	"slices"

	"tfmend/internal/tfstate"
	"tfmend/wrapper/internal/planfile"
)

// cutSaved cuts the remainder from the approved plan file.
func (r *run) cutSaved() (cut, error) {
	c := cut{plan: r.saved, source: r.file, base: r.savedBase(), origin: r.current()}
	seen, err := r.refresh(c.base)
	if err != nil {
		return c, err
	}
	r.takeRefresh(c.base, seen.state)
	files, err := r.renewPlan(seen.plan)
	if err = cmp.Or(err, r.checkRenewed(r.renewData(c.base, seen.state), files), r.checkFiles()); err != nil {
		return c, err
	}
	if err := r.checkRestored(c.base); err != nil {
		return c, err
	}
	c.plan.Changes, err = r.restOfSaved(c.base, encoder(r.Terraform))
	return c, err
}

// savedBase returns the state from which the rest of a saved plan starts.
func (r *run) savedBase() *tfstate.State {
	base := r.current().Clone()
	if !r.Written {
		r.Rules.Repair(base, r.Errors)
		if r.Stored != nil {
			base.Serial = r.Stored.Serial // a repair may have raised it
		}
	}
	// A destroy drops data sources from the state, and its providers still need them.
	for _, read := range r.Before.DataSources() {
		if base.Find(read.Address()) == nil {
			base.Put(read)
		}
	}
	return base
}

// restOfSaved returns the entries that are left of the saved plan. base is the state that they will be applied to.
func (r *run) restOfSaved(
	base *tfstate.State, encode func(*tfstate.Object) ([]byte, error),
) (rest []planfile.Change, _ error) {
	index, deposed := r.changes.index(), deposedKeys(base)
	for _, entry := range r.saved.Changes {
		c, listed := index[objectKey{entry.Address, entry.Deposed}]
		object := base.Find(entry.Address)
		for _, key := range c.deposing {
			if slices.Contains(deposed[entry.Address], key) {
				rest = append(rest, entry.DeletingDeposed(key))
			}
		}
		switch {
		case readAlready(entry, base) && r.Before.Find(entry.Address) == nil:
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
		case c.status == kept, r.updatedButForIdentity(c):
			entry = entry.Replanned()
		case c.status == replaced:
			packed, err := encode(object)
			if err != nil {
				return nil, r.stop([]string{c.Address}, "%v", err)
			}
			entry = entry.Replacing(packed, object.CreatesFirst())
		}
		rest = append(rest, entry)
	}
	return rest, nil
}

// readAlready reports whether the entry is for a deferred read that has been made by now.
func readAlready(entry planfile.Change, base *tfstate.State) bool {
	return entry.Action == planfile.Read && !entry.InCheck() && base.Find(entry.Address) != nil
}

// checkRestored stops if a release that was put back in the state has no approved change. Its
// provider called it gone while the plan was made, so the plan lacks whatever was to become of it.
func (r *run) checkRestored(base *tfstate.State) error {
	outstanding := r.changes.where(func(c change) bool { return !c.done() })
	left := slices.DeleteFunc(slices.Clone(r.Restored), func(address string) bool {
		return base.Find(address) == nil || r.Unrepaired.Find(address) != nil || slices.Contains(outstanding, address)
	})
	if len(left) > 0 {
		return r.stop(left, "the plan was made without %s that the provider had wrongly called gone",
			count(left, "resource"))
	}
	return nil
}
