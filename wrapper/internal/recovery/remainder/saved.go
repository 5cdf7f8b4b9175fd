package remainder

import (
	"slices"

	"tfmend/internal/addr"
	"tfmend/rules"
	"tfmend/wrapper/internal/planfile"
)

// Approved returns the changes that a plan makes to managed objects.
func Approved(p *planfile.Plan) (changes []rules.Change) {
	for _, c := range p.Changes {
		if addr.Managed(c.Address) {
			changes = append(changes, c.Plain())
		}
	}
	return changes
}

// Encoder returns an object's attributes as a plan stores them.
type Encoder func(*rules.Object) ([]byte, error)

// OfSaved returns the entries that are left of a saved plan. base is the state
// that they will be applied to, and planned the one that the plan started from.
func OfSaved(
	entries []planfile.Change, l Ledger, planned, base *rules.State, encode Encoder,
) (rest []planfile.Change, err error) {
	items, deposed := l.index(), deposedKeys(base)
	for _, entry := range entries {
		item, listed := items[key{entry.Address, entry.Deposed}]
		object := base.Find(entry.Address)
		for _, key := range item.Deposing {
			if slices.Contains(deposed[entry.Address], key) {
				rest = append(rest, entry.DeletingDeposed(key))
			}
		}
		switch {
		case readAlready(entry, base) && planned.Find(entry.Address) == nil:
			entry = entry.Finished()
		case !listed:
		case item.Action == rules.Delete || item.Action == rules.Forget:
			if entry.Deposed == "" && object == nil ||
				entry.Deposed != "" && !slices.Contains(deposed[entry.Address], entry.Deposed) {
				continue
			}
		case item.Status == Finished:
			entry = entry.Finished()
		case object == nil: // nothing was made, or it is gone again
		case item.Status == Kept, item.Status == InFlight && item.Action == rules.Update:
			entry = entry.Replanned()
		case item.Status == Remade:
			packed, err := encode(object)
			if err != nil {
				return nil, err
			}
			entry = entry.Replacing(packed, object.CreatesFirst())
		}
		rest = append(rest, entry)
	}
	return rest, nil
}
