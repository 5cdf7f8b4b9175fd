// Package remainder works out what is left of an approved plan, and makes the
// plan that does just that. It does no I/O.
package remainder

import (
	"fmt"
	"slices"

	"tfmend/rules"
)

// Status is how far an approved change has got.
type Status int

// The statuses.
const (
	// Waiting is for a change that was never started.
	Waiting Status = iota
	// InFlight is for one that was started and not reported complete. It may have landed.
	InFlight
	// Tainted is for a create that left a tainted object. [Ledger.Dispose] turns it into one of the next two.
	Tainted
	// Kept is for a tainted object that is untainted and planned again.
	Kept
	// Remade is for a tainted object that is replaced.
	Remade
	// Finished is for a change that is made. The old object of a replacement may still be deposed.
	Finished
)

// Item is one approved change.
type Item struct {
	rules.Change
	Status Status
	// Deposing holds the keys of the objects that the run set aside and has yet to delete.
	Deposing []string
	// MaybeDeposed is set for a delete at an address that had deposed objects. A
	// -json run prints the delete of one under the address alone.
	MaybeDeposed bool
	// HalfRead is set for a finished create whose provider hid that its last reads
	// were refused. The look reads the object again.
	HalfRead bool
}

// Done reports whether nothing of the change is left to do.
func (i Item) Done() bool { return i.Status == Finished && len(i.Deposing) == 0 }

// Ledger lists the approved changes that create, update, replace, delete or forget something.
type Ledger []Item

// Facts is what is known of a failed apply.
type Facts struct {
	Progress *rules.Progress
	// Before is the state that it started from, and Now the one that it left, mended.
	Before, Now *rules.State
	// Doubted are the addresses whose entry in Now tfmend has put back, or has taken an identity from.
	Doubted []string
}

// Reckon gives each approved change its status.
func Reckon(approved []rules.Change, f Facts) (Ledger, error) {
	was, is := deposedKeys(f.Before), deposedKeys(f.Now)
	var ledger Ledger
	for _, c := range approved {
		if c.Action == rules.Keep {
			continue
		}
		item := Item{Change: c, MaybeDeposed: c.Action == rules.Delete && len(was[c.Address]) > 0}
		var err error
		switch c.Action {
		case rules.Create, rules.Replace:
			item.Deposing = slices.DeleteFunc(slices.Clone(is[c.Address]), func(key string) bool {
				return slices.Contains(was[c.Address], key)
			})
			item.Status, err = f.ofCreate(c, len(item.Deposing) > 0)
			item.HalfRead = err == nil && item.Status == Finished && halfRead(f.Now.Find(c.Address))
		case rules.Update:
			item.Status, err = f.ofUpdate(c)
		default:
			// The state decides, since the output does not tell deposed objects apart, and is silent on a forget.
			if c.Deposed == "" && f.Now.Find(c.Address) == nil ||
				c.Deposed != "" && !slices.Contains(is[c.Address], c.Deposed) {
				item.Status = Finished
			} else if f.Progress.Steps(c.Address).Deleting {
				item.Status = InFlight
			}
		}
		if err != nil {
			return nil, err
		}
		ledger = append(ledger, item)
	}
	return ledger, nil
}

func halfRead(o *rules.Object) bool { return rules.TypeOf(o.Type()).HalfRead(o.Attribute("").Raw) }

func deposedKeys(s *rules.State) map[string][]string {
	keys := map[string][]string{}
	for _, o := range s.Objects() {
		if key := o.Deposed(); key != "" {
			keys[o.Address()] = append(keys[o.Address()], key)
		}
	}
	return keys
}

// ofCreate gives the status of a create or a replacement. deposed says that the old object has been set aside.
func (f Facts) ofCreate(c rules.Change, deposed bool) (Status, error) {
	steps, now, before := f.Progress.Steps(c.Address), f.Now.Find(c.Address), f.Before.Find(c.Address)
	// An old object that was tainted already is still there if a create-before-destroy made nothing.
	stillOld := before.Tainted() && now.SameValues(before) && steps.Deleted == 0 && !deposed
	switch {
	case steps.Created && now == nil:
		return 0, fmt.Errorf("%s was created, yet it is not in the state", c.Address)
	case steps.Created:
		return Finished, nil
	case steps.Creating && now.Tainted() && !stillOld:
		return Tainted, nil
	case c.Action == rules.Create && now != nil && !slices.Contains(f.Doubted, c.Address):
		return 0, fmt.Errorf("%s is in the state, though the apply did not report creating it", c.Address)
	case steps.Creating || steps.Deleting || slices.Contains(f.Doubted, c.Address):
		return InFlight, nil
	default:
		return Waiting, nil
	}
}

func (f Facts) ofUpdate(c rules.Change) (Status, error) {
	steps, now := f.Progress.Steps(c.Address), f.Now.Find(c.Address)
	switch {
	case steps.Updated:
		return Finished, nil
	case steps.Updating && c.Import && now == nil:
		return Waiting, nil // it was taken out of the state, to be imported again
	case steps.Updating && (now == nil || !now.SameValues(f.Before.SameObject(now))):
		return 0, fmt.Errorf("the update of %s failed, and its state was not put back", c.Address)
	// Updating an object whose identity was removed fails until a refresh has stored one.
	case steps.Updating || slices.Contains(f.Doubted, c.Address):
		return InFlight, nil
	default:
		return Waiting, nil
	}
}

// Dispose returns the ledger with the status that decide gives to each tainted create.
func (l Ledger) Dispose(decide func(address string) Status) Ledger {
	l = slices.Clone(l)
	for i, item := range l {
		if item.Status == Tainted {
			l[i].Status = decide(item.Address)
		}
	}
	return l
}

// Where returns the addresses of the items for which is holds.
func (l Ledger) Where(is func(Item) bool) (addresses []string) {
	for _, item := range l {
		if is(item) {
			addresses = append(addresses, item.Address)
		}
	}
	return addresses
}

// With returns the addresses of the items that have one of these statuses.
func (l Ledger) With(statuses ...Status) []string {
	return l.Where(func(i Item) bool { return slices.Contains(statuses, i.Status) })
}

// Outstanding returns the addresses of the changes that are not done.
func (l Ledger) Outstanding() []string { return l.Where(func(i Item) bool { return !i.Done() }) }

type key struct{ address, deposed string }

// index finds items by their object. A -json run announces the delete of a deposed
// object under the address alone, where it must not hide the current object's change.
func (l Ledger) index() map[key]Item {
	items := map[key]Item{}
	for _, item := range l {
		if _, taken := items[key{item.Address, item.Deposed}]; !taken || item.Action != rules.Delete {
			items[key{item.Address, item.Deposed}] = item
		}
	}
	return items
}
