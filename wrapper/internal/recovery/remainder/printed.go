package remainder

import (
	"errors"
	"fmt"
	"slices"

	"tfmend/internal/addr"
	"tfmend/rules"
	"tfmend/wrapper/internal/planfile"
)

// Fate is what becomes of a change in the new plan of an apply that had no saved plan.
type Fate int

// The fates.
const (
	// Apply is for a change that was printed and is outstanding, and for a no-op.
	Apply Fate = iota
	// Strike is for one that is finished or was not printed.
	Strike
	// Replan is for an object that exists, and that the apply is to bring up to date in place.
	Replan
	// Recreate is for an object that is in the state, but that the look found gone.
	Recreate
)

// Match gives the fate of each change of a new plan, against the printed plan in
// l. It fails if a printed change has grown or is missing. base is the state that
// the rest will be applied to.
func (l Ledger) Match(next []rules.Change, base *rules.State) ([]Fate, error) {
	items, deposed := l.index(), deposedKeys(base)
	// deletes counts the printed deletes at each address, whose keys a -json run does not give.
	deletes, planned := map[string]int{}, map[string]bool{}
	for _, item := range l {
		if item.Action == rules.Delete {
			deletes[item.Address]++
		}
	}
	fates := make([]Fate, len(next))
	var problems []error
	for i, n := range next {
		item, printed := items[key{n.Address, ""}]
		var err error
		switch {
		case n.Deposed != "":
			owed := slices.Contains(item.Deposing, n.Deposed) || deletes[n.Address] > 0 ||
				n.Action == rules.Forget && printed
			if !slices.Contains(item.Deposing, n.Deposed) {
				deletes[n.Address]--
			}
			if !owed || !slices.Contains(deposed[n.Address], n.Deposed) {
				fates[i] = Strike
			}
		case printed && item.Status != Finished:
			planned[n.Address] = true
			fates[i], err = item.match(n, base.Find(n.Address) != nil)
		case n.Action != rules.Keep:
			fates[i] = Strike
		}
		problems = append(problems, err)
	}
	for _, item := range l {
		needless := item.MaybeDeposed ||
			(item.Action == rules.Delete || item.Action == rules.Forget) && base.Find(item.Address) == nil
		if item.Status != Finished && item.Deposed == "" && !planned[item.Address] && !needless {
			problems = append(problems,
				fmt.Errorf("%s: approved was to %s it, and the new plan would not", item.Address, item.Action))
		}
	}
	return fates, errors.Join(problems...)
}

// match judges n, the new plan's change for the item's object. exists says whether the look left that in the state.
func (i Item) match(n rules.Change, exists bool) (Fate, error) {
	inPlace := n.Action == rules.Keep || n.Action == rules.Update
	switch makes := i.Action == rules.Create || i.Action == rules.Replace; {
	case makes && !exists && n.Action == rules.Create:
		return Apply, nil
	case makes && !exists && (inPlace || n.Action == rules.Replace):
		return Recreate, nil
	case i.Status == Kept && n.Action == rules.Replace:
		return Replan, nil
	case n.Action == rules.Replace && (i.Status == Remade || i.Action == rules.Replace):
		return Apply, nil
	// With dead credentials a provider may call an object gone, so that the plan printed
	// its create. That approves its update.
	case inPlace && (makes || i.Action == rules.Update):
		return Replan, nil
	case !makes && i.Action != rules.Update && !exists:
		return Strike, nil
	case n.Action == i.Action && !makes:
		return Apply, nil
	case i.MaybeDeposed && n.Action == rules.Keep:
		return Apply, nil
	case n.Action == rules.Keep:
		return 0, fmt.Errorf("%s: approved was to %s it, and the new plan would not", i.Address, i.Action)
	default:
		return 0, fmt.Errorf("%s: approved was to %s it, and the new plan would %s it", i.Address, i.Action, n.Action)
	}
}

// OfPrinted returns the entries of a new plan that are approved and outstanding.
// Their values are left unknown, since the new plan took them from data sources
// that may have moved on. The apply works them out again from base.
func OfPrinted(next *planfile.Plan, l Ledger, base *rules.State) (rest []planfile.Change, err error) {
	fates, err := l.Match(Approved(next), base)
	if err != nil {
		return nil, err
	}
	for _, entry := range next.Changes {
		if !addr.Managed(entry.Address) {
			if readAlready(entry, base) {
				entry = entry.Finished()
			}
			rest = append(rest, entry)
			continue
		}
		fate, action := fates[0], entry.Plain().Action
		switch fates = fates[1:]; {
		case fate == Replan:
			entry = entry.Replanned()
		case fate == Recreate:
			entry = entry.Recreated()
		case fate == Strike && (action == rules.Update || action == rules.Replace):
			entry = entry.Withdrawn()
		case fate == Strike:
			continue
		case action == rules.Create || action == rules.Update || action == rules.Replace:
			entry = entry.Blanked()
		}
		rest = append(rest, entry)
	}
	return rest, nil
}
