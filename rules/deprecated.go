package rules

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// This file holds the exported names that the product does not use. They stay
// for programs that import the package, and together judge a second plan against a first.

// Resume describes a failed apply, to decide what a second one may do.
//
// Deprecated: A resume is cut from the approved plan, so tfmend has no second plan to judge.
type Resume struct {
	// Approved is the saved plan, or the plan that the apply printed.
	Approved *Plan
	Progress *Progress
	// Before is the state that the apply started from, and Now the state it
	// left, with any mending.
	Before, Now *State
	// ReplaceTainted lists more resource types that hold no data.
	ReplaceTainted []string
	// IsSet reports whether a nested value of a resource type is a set. It is
	// asked only when two lists differ in their order alone. Path holds
	// attribute names and map keys, and "" for an element.
	IsSet func(provider, resourceType string, path []string) bool
}

// CheckCurrent is [Progress.CheckCurrent] for the fields of r.
func (r Resume) CheckCurrent(accepted bool) error {
	var approved []Change
	if r.Approved != nil {
		approved = r.Approved.Changes
	}
	return r.Progress.CheckCurrent(approved, r.Before, r.Now, accepted)
}

// CheckOutstanding fails if a new plan could not be trusted to show what is
// left to do.
func (r Resume) CheckOutstanding() error {
	if r.Approved.opaque {
		return errors.New("the plan invokes actions or makes changes that tfmend cannot follow")
	}
	for _, address := range r.Progress.FailedUpdates() {
		if o := r.Now.Find(address); o == nil || !o.SameValues(r.Before.SameObject(o)) {
			return fmt.Errorf("the update of %s failed, and its state was not put back", address)
		}
	}
	return nil
}

// Replacements returns the approved replacements that have not happened. They
// must be asked for by name, since Terraform forgets a replace_triggered_by
// replacement once its trigger is applied, and never stores -replace.
func (r Resume) Replacements() []string {
	var addresses []string
	for _, c := range r.Approved.Changes {
		if c.Action == Replace && !r.Progress.steps[c.Address].Created && r.Now.Find(c.Address) != nil {
			addresses = append(addresses, c.Address)
		}
	}
	return addresses
}

// NeedsRefresh reports whether the new plan must refresh, given what was mended.
func (r Resume) NeedsRefresh(edits []Edit) bool {
	// The drift that the plan found is stored by its apply. Without it, a change
	// that corrects the drift would look done.
	if len(r.Approved.drifted) > 0 && r.Now != nil && r.Before != nil && r.Now.Serial == r.Before.Serial {
		return true
	}
	for _, e := range edits {
		// An account that was untainted has only the values it was planned with.
		if e.Rule == DefaultSecret {
			return true
		}
		// Updating an object that has no identity fails as the null one did.
		if e.Rule == NullIdentity && !r.Progress.steps[e.Address].Updated && slices.ContainsFunc(r.Approved.Changes,
			func(c Change) bool { return c.Address == e.Address && c.Action == Update }) {
			return true
		}
	}
	return false
}

// leftTainted reports whether the object at address is one that the failed
// apply made and could not finish.
func (r Resume) leftTainted(address string) bool {
	s, o := r.Progress.steps[address], r.Now.Find(address)
	return s.Creating && !s.Created && o.Tainted() && (s.Deleted > 0 || !o.SameValues(r.Before.Find(address)))
}

// holdsNoData reports whether a half-made object of this type may be destroyed
// though no one approved that. A stateful set is absent because its volumes can
// be set to go with it.
func (r Resume) holdsNoData(resourceType string) bool {
	return TypeOf(resourceType).HoldsNoData || slices.Contains(r.ReplaceTainted, resourceType)
}

// Comparison is the judgement of a new plan. It may be applied if it has no
// Differences and no Surplus.
//
// Deprecated: A resume is cut from the approved plan, so tfmend has no second plan to judge.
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
//
// Deprecated: A resume is cut from the approved plan, so tfmend has no second plan to judge.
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
	c := &comparer{
		Resume: r, next: next, approved: map[objectKey]Change{}, deletes: map[string]int{}, narrowed: targets != nil,
	}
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
			"`terraform untaint` keeps it if it is whole, "+
			"and replace_tainted in .tfmend.hcl can list %s as holding none", n.typ)}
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
		done = !c.next.held[objectKey{a.Address, a.Deposed}] ||
			listed && (n.values.Before == nil || !c.Approved.exact && a.Action == Delete)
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

// value is a planned value with Terraform's two masks over it. A mask is true,
// or a tree of masks in the value's shape. Providers' schemas give the shape,
// so these stay untyped.
type value struct {
	data, unknown, sensitive any
	// prior is what an update in place starts from, and counts only if updates is set.
	prior   any
	updates bool
}

func plannedValue(c Change) value {
	v := c.values
	return value{v.After, v.AfterUnknown, v.AfterSensitive, v.Before, c.Action == Update || c.Action == Keep}
}

// untouched reports whether the change leaves this value as it is.
func (v value) untouched() bool {
	return v.updates && !marked(v.unknown) && reflect.DeepEqual(v.prior, v.data)
}

func (v value) child(pick func(any) any) value {
	c := value{pick(v.data), pick(v.unknown), pick(v.sensitive), pick(v.prior), v.updates}
	if v.sensitive == true {
		c.sensitive = true
	}
	return c
}

func (v value) field(name string) value {
	return v.child(func(tree any) any {
		object, _ := tree.(map[string]any)
		return object[name]
	})
}

func (v value) element(i int) value {
	return v.child(func(tree any) any {
		if list, _ := tree.([]any); i < len(list) {
			return list[i]
		}
		return nil
	})
}

// names lists an object's fields. An unknown one appears in the mask alone.
func (v value) names(into map[string]bool) {
	data, _ := v.data.(map[string]any)
	for name := range data {
		into[name] = true
	}
	unknown, _ := v.unknown.(map[string]any)
	for name, mask := range unknown {
		if mask == true {
			into[name] = true
		}
	}
}

// valueComparer finds where a new value departs from an approved one.
type valueComparer struct {
	isSet func(path []string) bool
}

// mismatch is a place where two values part.
type mismatch struct {
	where    string
	was, now value
}

// valueDifferences describes each value that was known in a and is another in n.
func (c *comparer) valueDifferences(a, n Change) []string {
	vc := valueComparer{func(path []string) bool { return c.IsSet != nil && c.IsSet(a.provider, a.typ, path) }}
	var texts []string
	for _, m := range vc.compare(plannedValue(a), plannedValue(n), nil, "") {
		texts = append(texts, m.String())
	}
	return texts
}

func (vc valueComparer) compare(was, now value, path []string, where string) []mismatch {
	here := func() []mismatch {
		// A refresh brings in what the server keeps, such as a resource version.
		// Where neither plan changes a value, nothing unapproved is done to it.
		if was.untouched() && now.untouched() {
			return nil
		}
		return []mismatch{{where, was, now}}
	}
	if was.unknown == true {
		return nil
	}
	if now.unknown == true {
		return here()
	}
	var found []mismatch
	switch data := was.data.(type) {
	case map[string]any:
		if _, ok := now.data.(map[string]any); !ok {
			return here()
		}
		names := map[string]bool{}
		was.names(names)
		now.names(names)
		for _, name := range slices.Sorted(maps.Keys(names)) {
			found = append(found, vc.compare(was.field(name), now.field(name), append(path, name), where+"."+name)...)
		}
	case []any:
		if list, ok := now.data.([]any); !ok || len(list) != len(data) {
			return here()
		}
		for i := range data {
			at := fmt.Sprintf("%s[%d]", where, i)
			found = append(found, vc.compare(was.element(i), now.element(i), append(path, ""), at)...)
		}
		if len(found) > 0 && len(data) > 1 && vc.pairUp(was, now, len(data), path) && vc.isSet(path) {
			return nil
		}
	default:
		// was.data is a scalar or nil, so this comparison cannot panic.
		if was.data != now.data {
			return here()
		}
	}
	// The keys of a sensitive map are secret too.
	if len(found) > 0 && (was.sensitive == true || now.sensitive == true) {
		return here()
	}
	return found
}

// pairUp reports whether each approved element has a new one of its own. An
// element with unknown values can fit several, so a greedy choice is not enough.
func (vc valueComparer) pairUp(was, now value, n int, path []string) bool {
	was.updates, now.updates = false, false // in a set, a position says nothing of what was there
	holder := slices.Repeat([]int{-1}, n)
	var place func(i int, tried []bool) bool
	place = func(i int, tried []bool) bool {
		for j := range n {
			if tried[j] || len(vc.compare(was.element(i), now.element(j), append(path, ""), "")) > 0 {
				continue
			}
			tried[j] = true
			if holder[j] < 0 || place(holder[j], tried) {
				holder[j] = i
				return true
			}
		}
		return false
	}
	for i := range n {
		if !place(i, make([]bool, n)) {
			return false
		}
	}
	return true
}

func (m mismatch) String() string {
	where := strings.TrimPrefix(m.where, ".")
	if marked(m.was.sensitive) || marked(m.now.sensitive) {
		return where + " is not as approved (sensitive value)"
	}
	return fmt.Sprintf("%s was approved as %s and is now %s", where, m.was.show(), m.now.show())
}

// marked reports whether a mask is true anywhere.
func marked(mask any) bool {
	switch m := mask.(type) {
	case map[string]any:
		return slices.ContainsFunc(slices.Collect(maps.Values(m)), marked)
	case []any:
		return slices.ContainsFunc(m, marked)
	default:
		return m == true
	}
}

// shownLength keeps a difference to one readable line.
const shownLength = 80

func (v value) show() string {
	if v.unknown == true {
		return "unknown"
	}
	text, _ := json.Marshal(v.data) // it was decoded from JSON
	if runes := []rune(string(text)); len(runes) > shownLength {
		return string(runes[:shownLength]) + "…"
	}
	return string(text)
}

// Untaint accepts a service account that the attempt behind p created and
// left tainted only because no default secret appeared. Its create then counts
// as finished.
//
// Deprecated: Use [Object.SetTainted].
func (s *State) Untaint(address string, p *Progress) (Edit, error) {
	o := s.Find(address)
	if !p.steps[address].Creating || !o.Tainted() {
		return Edit{}, fmt.Errorf("%s is not an account that this run created", address)
	}
	o.set("status", "")
	p.Finish(address, Create)
	return Edit{DefaultSecret, address}, nil
}

// CopyOutputs returns the state with the named root outputs as from has them,
// and the names of those that differed.
//
// Deprecated: The apply of a remainder brings the outputs up to date.
func (s *State) CopyOutputs(from *State, names []string) (data []byte, changed []string) {
	data = s.Bytes()
	for _, name := range names {
		path := "outputs." + gjson.Escape(name)
		want := gjson.Get(from.text, path).Raw
		if sameJSON(gjson.Get(s.text, path).Raw, want) {
			continue
		}
		if want == "" {
			data, _ = sjson.DeleteBytes(data, path)
		} else {
			data, _ = sjson.SetRawBytes(data, path, []byte(want))
		}
		changed = append(changed, name)
	}
	return data, changed
}

// Expired reports whether the error shows an expired credential, whichever rule decides it.
//
// Deprecated: Ask a verdict for [Distrust] instead.
func Expired(d Diagnostic) bool {
	_, ok := normalise(d).expiredAt()
	return ok
}

func (c Change) pending() bool { return c.Action != Keep || c.MovedFrom != "" || c.Import }
