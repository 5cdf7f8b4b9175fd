package resume

import (
	"slices"
	"strings"

	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/rules"
)

// status is how far an approved change has got.
type status int

const (
	// waiting is for a change that never began.
	waiting status = iota
	// cutOff is for one that began and was not reported complete.
	cutOff
	// tainted is for a create that left a tainted object. That is then kept, or replaced, or stops the resume.
	tainted
	kept
	replaced
	// landed is for an update that was cut off, and that the refresh shows to be made.
	landed
	// finished is for a change that was reported complete. The old object of a replacement may still be deposed.
	finished
)

// change is an approved change that creates, updates, replaces, deletes or forgets something.
type change struct {
	tfplan.Change
	tfplan.Steps
	status status
	// deposing holds the keys of the objects that the apply set aside and has yet to delete.
	deposing []string
	// maybeDeposed is set for a delete at an address that had deposed objects. A
	// -json run prints the delete of one under the address alone.
	maybeDeposed bool
}

func (c change) made() bool    { return c.status == finished || c.status == landed }
func (c change) done() bool    { return c.made() && len(c.deposing) == 0 }
func (c change) creates() bool { return c.Action == tfplan.Create || c.Action == tfplan.Replace }
func (c change) removes() bool { return c.Action == tfplan.Delete || c.Action == tfplan.Forget }

type changes []change

// where returns the addresses of the changes for which is holds.
func (cs changes) where(is func(change) bool) (addresses []string) {
	for _, c := range cs {
		if is(c) {
			addresses = append(addresses, c.Address)
		}
	}
	return addresses
}

func (cs changes) with(s status) []string {
	return cs.where(func(c change) bool { return c.status == s })
}

type objectKey struct{ address, deposed string }

// index finds changes by their object. The delete of a deposed object that is printed under
// the address alone must not hide the current object's change.
func (cs changes) index() map[objectKey]change {
	index := map[objectKey]change{}
	for _, c := range cs {
		if _, taken := index[objectKey{c.Address, c.Deposed}]; !taken || c.Action != tfplan.Delete {
			index[objectKey{c.Address, c.Deposed}] = c
		}
	}
	return index
}

func deposedKeys(s *tfstate.State) map[string][]string {
	keys := map[string][]string{}
	for _, o := range s.Objects() {
		if key := o.Deposed(); key != "" {
			keys[o.Address()] = append(keys[o.Address()], key)
		}
	}
	return keys
}

// current is the state that the apply has got to. Until that is written, only a saved
// plan's own state holds the plan's imports, moves and drift.
func (r *run) current() *tfstate.State {
	if r.saved != nil && !r.Written {
		return r.Before
	}
	return r.Stored
}

// classify gives each approved change its status. It stops if the output and the state disagree.
func (r *run) classify() error {
	if slices.ContainsFunc(r.Errors, func(d rules.Diagnostic) bool {
		return strings.Contains(d.Summary+d.Detail, "more similar error")
	}) {
		return r.stop(nil, "-consolidate-errors has hidden some errors, and they may be of another kind")
	}
	was, is := deposedKeys(r.Before), deposedKeys(r.current())
	approved := map[string]bool{}
	var unclear []string
	for _, a := range r.Changes {
		if approved[a.Address] = true; a.Action == tfplan.NoOp {
			continue
		}
		c := change{Change: a, Steps: r.Reported.Steps(a.Address)}
		before, now, agrees := r.Before.Find(c.Address), r.current().Find(c.Address), true
		switch restored := slices.Contains(r.Restored, c.Address); {
		case c.creates():
			c.deposing = slices.DeleteFunc(slices.Clone(is[c.Address]), func(key string) bool {
				return slices.Contains(was[c.Address], key)
			})
			c.status, agrees = c.ofCreate(before, now, restored)
		case c.Updated:
			c.status, agrees = finished, now != nil
		case c.Updating:
			c.status = cutOff
		case c.removes():
			// The state decides, since the output does not tell deposed objects apart, and is silent on a forget.
			if c.Deposed == "" && now == nil || c.Deposed != "" && !slices.Contains(is[c.Address], c.Deposed) {
				c.status = finished
			} else if c.Deleting {
				c.status = cutOff
			}
			c.maybeDeposed = c.Action == tfplan.Delete && len(was[c.Address]) > 0
			agrees = before != nil || now != nil || c.Deleted > 0 || c.maybeDeposed || r.Before.Find(c.MovedFrom) != nil
		}
		if r.changes = append(r.changes, c); !agrees {
			unclear = append(unclear, c.Address)
		}
	}
	unclear = append(unclear, slices.DeleteFunc(r.Reported.Addresses(), func(a string) bool { return approved[a] })...)
	if len(unclear) > 0 {
		return r.stop(unclear, "what Terraform printed of %s does not agree with the state", count(unclear, "resource"))
	}
	return nil
}

// ofCreate gives the status of a create or a replacement, and reports whether the state agrees with its steps.
func (c change) ofCreate(before, now *tfstate.Object, restored bool) (status, bool) {
	// An old object that was tainted already is still there if a create-before-destroy made nothing.
	stillOld := before.Tainted() && now.SameValues(before) && c.Deleted == 0 && len(c.deposing) == 0
	switch {
	case c.Created:
		return finished, now != nil && !now.Tainted()
	case c.Creating && now.Tainted() && !stillOld:
		return tainted, true
	case c.Action == tfplan.Create && now != nil && !restored:
		return waiting, false
	case c.Creating || c.Deleting || restored:
		return cutOff, true
	default:
		return waiting, true
	}
}

// failedWith reports whether an error at an address has a verdict for which is holds.
func (r *run) failedWith(address string, is func(rules.Verdict) bool) bool {
	return slices.ContainsFunc(r.Verdicts, func(v rules.Verdict) bool { return v.Address == address && is(v) })
}

func asks(need rules.Need) func(rules.Verdict) bool {
	return func(v rules.Verdict) bool { return v.Asks(need) }
}

// ownFailure is true of an error that did not come from dead credentials or a damaged state.
func ownFailure(v rules.Verdict) bool { return !v.Asks(rules.Recheck | rules.Repair) }
