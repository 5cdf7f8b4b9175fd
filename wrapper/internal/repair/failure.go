package repair

import (
	"slices"

	"tfmend/internal/addr"
	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/rules"
)

// Damage is what a failed apply may have done wrong to the state.
type Damage struct {
	// Before is the state that the apply started from, or nil if that is not known.
	Before *tfstate.State
	// Stored is set for the apply of a remainder. It still has the objects that Before lacks because
	// a refresh did not find them, which proves nothing if the credentials were dead then too.
	Stored   *tfstate.State
	Progress *tfplan.Progress
	// Approved are the changes that it set out to make, as far as they are known.
	Approved []tfplan.Change
	// Errors are those that it ended with.
	Errors []rules.Diagnostic
	// CredentialsDied is set if one of them is an expiry, known or suspected.
	CredentialsDied bool
	// Blind is set if it may have applied changes without reporting them.
	Blind bool
	// NotWhole are objects that it was given as untainted, and found fault with.
	NotWhole []string
}

// FailedUpdates returns the updates to roll back. After a credential error, or
// before a retry, that is all of them. Otherwise it is those that a refresh would not correct.
func (d Damage) FailedUpdates(retrying bool) []string {
	return slices.DeleteFunc(d.Progress.FailedUpdates(), func(address string) bool {
		return !retrying && !d.CredentialsDied && !rules.TypeOf(addr.Type(address)).StoresFailedUpdate
	})
}

// Possible reports whether the state is worth reading after an apply that is not retried.
func (d Damage) Possible() bool {
	goneOn401 := func(o *tfstate.Object) bool { return rules.TypeOf(o.Type()).GoneOn401 }
	return len(d.FailedUpdates(false)) > 0 || len(d.NotWhole) > 0 || d.Blind && len(rules.Releases(d.Before)) > 0 ||
		d.CredentialsDied && slices.ContainsFunc(slices.Concat(d.Before.Objects(), d.Stored.Objects()), goneOn401)
}

// Repair edits the state that the apply left, so that the next plan shows all that remains.
func (d Damage) Repair(now *tfstate.State, set rules.Set, retrying bool) (edits []rules.Edit) {
	if now == nil || d.Before != nil && d.Before.Lineage != "" && d.Before.Lineage != now.Lineage {
		return nil
	}
	if set.On(rules.FailedUpdate) && d.Blind {
		edits = rules.RollBackReleases(now, rules.Releases(d.Before))
	} else if set.On(rules.FailedUpdate) {
		// A refresh from the old state would store a write-only value that has landed as an ordinary one.
		failed := slices.DeleteFunc(d.FailedUpdates(retrying), func(address string) bool {
			return (retrying || d.CredentialsDied) && now.Find(address).HasWriteOnly() && !rules.UpdatedNothing(d.Errors, address)
		})
		edits = append(rules.RollBack(now, d.Before, failed), d.unimport(now, failed)...)
	}
	if d.CredentialsDied {
		edits = slices.Concat(edits,
			rules.PutBack(now, d.Before, d.Approved, d.Progress), rules.PutBack(now, d.Stored, d.Approved, d.Progress))
	}
	return append(edits, rules.TaintAgain(now, d.NotWhole)...)
}

// RepairAfterOthers is [Damage.Repair] for a state that another run has written since.
// That run refreshed, which corrects every type but releases, and may have upgraded a release itself.
func (d Damage) RepairAfterOthers(now *tfstate.State, set rules.Set) []rules.Edit {
	failed := d.FailedUpdates(false)
	if now == nil || d.Before == nil || d.Before.Lineage != now.Lineage || !set.On(rules.FailedUpdate) ||
		len(failed) == 0 && !d.Blind {
		return nil
	}
	return rules.RollBackReleases(now, rules.Releases(d.Before), failed...)
}

// unimport removes each object that the apply imported and then failed to update.
// There is no earlier state of it to go back to, and the next plan imports it again.
func (d Damage) unimport(now *tfstate.State, failed []string) (edits []rules.Edit) {
	for _, c := range d.Approved {
		o := now.Find(c.Address)
		if c.Import && o != nil && d.Before.Find(c.Address) == nil && slices.Contains(failed, c.Address) {
			now.Remove(o)
			edits = append(edits, rules.Edit{Rule: rules.FailedUpdate, Address: c.Address})
		}
	}
	return edits
}
