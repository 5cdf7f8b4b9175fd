package remainder

import (
	"fmt"
	"slices"

	"tfmend/rules"
	"tfmend/wrapper/internal/planfile"
)

// Stored is the state that the backend holds after a failed apply, mended.
type Stored struct {
	*rules.State
	// Written is set if an attempt has written it since the plan was made.
	Written bool
	// Cut are the attempt's failed updates, as they were before the mending.
	Cut []rules.CutUpdate
}

// SavedBase returns the state from which the rest of a saved plan starts. That
// is the stored one, unless no attempt wrote it: then only the plan's own holds
// the plan's imports, moves and drift.
func SavedBase(planned *rules.State, stored Stored) *rules.State {
	if !stored.Written {
		base := planned.Clone()
		if stored.State != nil {
			base.Serial = stored.Serial // mending may have raised it
		}
		return base
	}
	base := stored.Clone()
	// A destroy drops data sources from the state, and its providers still need them.
	for _, read := range planned.DataSources() {
		if base.Find(read.Address()) == nil {
			base.Put(read)
		}
	}
	return base
}

// PrintedBase returns the state from which the rest of a printed plan starts: that
// of the new plan, with the data sources as the first attempt stored them.
func PrintedBase(planned, stored *rules.State) *rules.State {
	base := planned.Clone()
	for _, read := range stored.DataSources() {
		base.Put(read)
	}
	return base
}

// Unsure returns the addresses whose objects must be looked at before going on.
func (l Ledger) Unsure(s *rules.State) []string {
	return l.Where(func(i Item) bool {
		return i.HalfRead || len(i.Deposing) > 0 ||
			i.Status != Waiting && i.Status != Finished && (i.Deposed != "" || s.Find(i.Address) != nil)
	})
}

// TakeLook edits base by what the look found of the objects in flight. seen is
// the look's state, and stored the state that it refreshed.
func (l Ledger) TakeLook(base, stored, seen *rules.State) error {
	for _, item := range l {
		object, found := base.Find(item.Address), seen.Find(item.Address)
		if item.HalfRead && found != nil && !halfRead(found) {
			if err := l.checkUnused(item.Address, stored); err != nil {
				return err
			}
			object.TakeValues(found)
		}
		if item.Status == Waiting || item.Status == Finished || item.Deposed != "" ||
			object == nil || stored.Find(item.Address) == nil {
			continue
		}
		switch {
		case found == nil && item.Action == rules.Update:
			return fmt.Errorf("%s no longer exists, so its update cannot be finished", item.Address)
		case found == nil:
			base.Remove(object)
		case item.Status == Kept:
			object.TakeValues(found)
			object.SetTainted(false)
		case item.Action == rules.Update || item.Action == rules.Create && item.Status == InFlight:
			object.TakeValues(found)
		}
	}
	// A deposed object that is gone needs no delete.
	was, is := deposedKeys(stored), deposedKeys(seen)
	for _, o := range base.Objects() {
		if key := o.Deposed(); slices.Contains(was[o.Address()], key) && !slices.Contains(is[o.Address()], key) {
			base.Remove(o)
		}
	}
	return nil
}

// checkUnused fails if a finished change may have taken an empty value from the half-read object at address.
func (l Ledger) checkUnused(address string, stored *rules.State) error {
	for _, user := range l.With(Finished) {
		if o := stored.Find(user); o != nil && o.DependsOn(address) {
			return fmt.Errorf("%s was not read in full, so %s may have taken an empty value from it; "+
				"plan again and review",
				address, user)
		}
	}
	return nil
}

// readAlready reports whether the entry is for a deferred read that has been made by now.
func readAlready(entry planfile.Change, base *rules.State) bool {
	return entry.Action == planfile.Read && !entry.InCheck() && base.Find(entry.Address) != nil
}
