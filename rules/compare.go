package rules

import (
	"fmt"
	"reflect"
	"slices"
)

// Comparison is the judgement of a new plan. It may be applied if it has no
// Differences and no Surplus.
type Comparison struct {
	// Remaining are its changes that are approved and outstanding.
	Remaining []Change
	// Surplus are its changes that must not be applied, but that a plan
	// narrowed to Remaining may be rid of.
	Surplus []Difference
	// Differences forbid the resume.
	Differences []Difference
}

// Difference is one way in which a new plan is not the approved one. Its text
// holds no sensitive value.
type Difference struct {
	Address, Text string
}

// Targets returns the addresses that narrow a plan to what remains.
func (c Comparison) Targets() []string {
	var targets []string
	for _, change := range c.Remaining {
		targets = append(targets, change.Address)
		// Terraform refuses to target one end of a move alone.
		if change.MovedFrom != "" {
			targets = append(targets, change.MovedFrom)
		}
	}
	slices.Sort(targets)
	return slices.Compact(targets)
}

// comparer holds the indexes of one comparison.
type comparer struct {
	Resume
	Comparison
	next     *Plan
	approved map[objectKey]Change
	deletes  map[string]int // approved at each address
	narrowed bool
}

// Compare judges a plan made after the failure. targets are those it was
// narrowed to, or nil. A narrowed plan has no Surplus: what is still there is
// either allowed or a Difference.
func (r Resume) Compare(next *Plan, targets []string) Comparison {
	c := &comparer{Resume: r, next: next, approved: map[objectKey]Change{}, deletes: map[string]int{}, narrowed: targets != nil}
	if next.opaque {
		c.differ("", "the new plan invokes actions or makes changes that tfmend cannot follow")
	}
	for _, a := range r.Approved.Changes {
		if a.Action == Delete {
			c.deletes[a.Address]++
		}
		// A -json run announces a deposed object's delete under the address
		// alone, where it must not hide the current object's change.
		if _, taken := c.approved[objectKey{a.Address, a.Deposed}]; !taken || a.Action != Delete {
			c.approved[objectKey{a.Address, a.Deposed}] = a
		}
	}
	planned := map[objectKey]Change{}
	var unapproved []Change
	for _, n := range next.Changes {
		planned[objectKey{n.Address, n.Deposed}] = n
		if n.pending() && !c.judge(n) {
			unapproved = append(unapproved, n)
		}
	}
	// Drift, and what follows from it, shows only when the plan had to refresh.
	drift := slices.ContainsFunc(unapproved, func(n Change) bool { return next.drifted[n.Address] })
	for _, n := range unapproved {
		text := fmt.Sprintf("the new plan would %s it, which was not approved", n.verb())
		if r.Approved.exact && !drift {
			c.differ(n.Address, text)
		} else {
			c.surplus(n, text, !r.Approved.exact)
		}
	}
	targeted := map[string]bool{}
	for _, t := range targets {
		targeted[t] = true
	}
	for _, a := range r.Approved.Changes {
		if a.pending() && (!c.narrowed || targeted[a.Address]) {
			n, listed := planned[objectKey{a.Address, a.Deposed}]
			c.checkNotDropped(a, n, listed)
		}
	}
	return c.Comparison
}

func (c *comparer) differ(address, text string) {
	c.Differences = append(c.Differences, Difference{address, text})
}

// surplus files a change that narrowing should remove. If narrowing did not,
// it is applied only when tolerable.
func (c *comparer) surplus(n Change, text string, tolerable bool) {
	switch {
	case !c.narrowed:
		c.Surplus = append(c.Surplus, Difference{n.Address, text})
	case tolerable:
		c.Remaining = append(c.Remaining, n)
	default:
		c.differ(n.Address, text+", and what remains depends on it")
	}
}

// judge files a change of the new plan, unless nothing was approved for its object.
func (c *comparer) judge(n Change) (filed bool) {
	a, found := c.approved[objectKey{n.Address, n.Deposed}]
	if !found && n.Deposed != "" {
		if !c.mayDeleteDeposed(n) {
			return false
		}
		c.Remaining = append(c.Remaining, n)
		return true
	}
	switch {
	case !found || !a.pending():
		return false
	case c.finished(a):
		// -auto-approve covers a further update, but never a second create or delete.
		c.surplus(n, fmt.Sprintf("its %s is finished, yet the new plan would %s it", a.verb(), n.verb()),
			!c.Approved.exact && n.Action == Update)
	case !c.Approved.exact:
		c.Remaining = append(c.Remaining, n)
	default:
		if problems := c.mismatches(a, n); len(problems) > 0 {
			for _, text := range problems {
				c.differ(n.Address, text)
			}
		} else {
			c.Remaining = append(c.Remaining, n)
		}
	}
	return true
}

// mayDeleteDeposed recognises the second half of a create-before-destroy.
func (c *comparer) mayDeleteDeposed(n Change) bool {
	a := c.approved[objectKey{n.Address, ""}]
	if !c.Approved.exact {
		return a.Action == Replace || c.deletes[n.Address] > 0
	}
	return n.Action == Delete && a.Action == Replace && c.Progress.steps[n.Address].Creating && samePrior(a, n)
}

// finished reports whether the failed apply completed an approved change.
func (c *comparer) finished(a Change) bool {
	s := c.Progress.steps[a.Address]
	switch a.Action {
	case Create, Replace:
		return s.Created
	case Update:
		return s.Updated
	case Delete:
		return a.Deposed == "" && s.Deleted >= c.deletes[a.Address]
	default:
		return false
	}
}

// mismatches says how n, an outstanding change, is not the approved change a.
func (c *comparer) mismatches(a, n Change) []string {
	remade := n.Action == Replace && (a.Action == Create || a.Action == Replace) && c.leftTainted(n.Address)
	switch {
	case n.provider != a.provider:
		return []string{"the new plan uses another provider for it"}
	case n.MovedFrom != "" && n.MovedFrom != a.MovedFrom:
		return []string{"the new plan moves it from " + n.MovedFrom + ", which was not approved"}
	case n.Import && !reflect.DeepEqual(n.values.Importing, a.values.Importing):
		return []string{"the new plan imports another object than was approved"}
	case remade && !c.holdsNoData(n.typ):
		return []string{fmt.Sprintf("it was left tainted and may hold data, so it is not replaced unseen; "+
			"`terraform untaint` keeps it if it is whole, and replace_tainted in .tfmend.hcl can list %s as holding none", n.typ)}
	case remade, a.Action == Replace && n.Action == Create && c.Now.Find(n.Address) == nil:
	case n.Action == Keep && a.Action == Update:
		// Only a marker is left; checkNotDropped judges the values.
		return nil
	case n.Action != a.Action:
		return []string{fmt.Sprintf("approved was to %s it, and the new plan would %s it", a.verb(), n.verb())}
	case !samePrior(a, n):
		return []string{fmt.Sprintf("the new plan would %s another object than was approved", n.verb())}
	case n.values.Actions.CreateBeforeDestroy() != a.values.Actions.CreateBeforeDestroy():
		return []string{"the new plan replaces it in the other order"}
	}
	return c.valueDifferences(a, n)
}

// checkNotDropped files a difference unless the approved change a is done or
// planned again. n is the new plan's entry for the same object, if listed.
func (c *comparer) checkNotDropped(a, n Change, listed bool) {
	if c.finished(a) || listed && n.Action != Keep {
		return
	}
	var done bool
	switch a.Action {
	case Create, Replace:
	case Delete, Forget:
		// It is gone from the state, or a refresh found it gone. In a printed
		// plan, a delete may also be that of a deposed object at this address.
		done = !c.next.held[objectKey{a.Address, a.Deposed}] || listed && (n.values.Before == nil || !c.Approved.exact && a.Action == Delete)
	case Keep:
		done = listed
	case Update:
		// The update has nothing left to do: unknown values turned out
		// unchanged, or a refresh shows that it landed before the error.
		// A refresh cannot show that of a helm release.
		done = listed && (n.typ != helmRelease || !c.Progress.steps[a.Address].Updating)
		if done && c.Approved.exact {
			for _, text := range c.valueDifferences(a, n) {
				c.differ(a.Address, text)
			}
		}
	}
	if !done {
		c.differ(a.Address, fmt.Sprintf("approved was to %s it, and the new plan would not", a.verb()))
	}
}

// samePrior reports whether two changes start from the same remote object.
func samePrior(a, n Change) bool {
	was, _ := a.values.Before.(map[string]any)
	is, _ := n.values.Before.(map[string]any)
	return (was == nil) == (is == nil) && reflect.DeepEqual(was["id"], is["id"])
}

func (c Change) verb() string {
	switch {
	case c.Action != Keep:
		return string(c.Action)
	case c.Import:
		return "import"
	default:
		return "move"
	}
}
