package wrapper

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"tfmend/rules"
	"tfmend/wrapper/internal/state"
)

// stop ends a failed attempt without a retry: it leaves a state from which the
// next plan shows all that remains, and says what to do. why, if not nil, is
// what kept tfmend from going on. Of errors that no rule knows it says nothing.
func (r *run) stop(a *attempt, why error) *attempt {
	r.console.Close(false)
	if err := r.rollBackWithoutRetry(a); err != nil {
		r.console.Fail("%v", err)
	}
	r.advise(a)
	r.adviseOnHeldLock(a)
	if a.unsaved || a.locked {
		r.adviseOnErroredState(a)
	}
	mixed := a.has(rules.Unknown) && slices.ContainsFunc(a.verdicts, func(v rules.Verdict) bool { return v.Retry })
	known := slices.ContainsFunc(a.verdicts, func(v rules.Verdict) bool { return v.Rule != rules.Unknown || v.Advice != "" })
	switch {
	case why != nil && known:
		r.console.Fail("not retrying: %v", why)
	case mixed:
		r.console.Fail("not retrying: the run has other errors too")
	}
	return a
}

// advise gives each distinct piece of advice once.
func (r *run) advise(a *attempt) {
	var order []string
	where := map[string][]string{}
	for i, v := range a.verdicts {
		// One failure of the backend makes three errors, and the exact commands follow.
		if (a.unsaved || a.locked) && slices.ContainsFunc(a.verdicts[:i], func(w rules.Verdict) bool { return w.Rule == v.Rule }) {
			continue
		}
		advice := v.Advice
		if v.Rule == rules.HelmPending {
			known := a.before
			if known == nil && !r.hosted() {
				if snap, err := r.readState(); err == nil {
					known = snap.State
				}
			}
			advice = rules.HelmPendingAdvice(known.Attribute(v.Address, "name"), known.Attribute(v.Address, "namespace"))
		}
		// A team's rule has nothing to say but that it allows a retry.
		if advice == "" || v.Retry && (a.replanned || !slices.Contains(rules.Names(), v.Rule)) {
			continue
		}
		if v.Rule != rules.Unknown {
			advice += " (" + v.Rule + ")"
		}
		if _, seen := where[advice]; !seen {
			order, where[advice] = append(order, advice), nil
		}
		if v.Address != "" && !slices.Contains(where[advice], v.Address) {
			where[advice] = append(where[advice], v.Address)
		}
	}
	for _, advice := range order {
		r.console.Fail("%s", about(where[advice], advice))
	}
}

// adviseOnHeldLock is for a remote lock that this user took on this machine. A
// killed run leaves one behind, and Terraform suggests only -lock=false.
func (r *run) adviseOnHeldLock(a *attempt) {
	// Beside an unsaved state, releasing the lock is not the first step.
	if store, err := r.store(); err != nil || store.Path != "" || a.locked || r.erroredState() != nil || !r.rules.On(rules.StateNotSaved) {
		return
	}
	for _, d := range a.Errors {
		if lock, found := state.ParseLock(d.Detail); found && lock.Who == state.Me() {
			r.console.Fail("the lock was taken by this user on this machine; if that run was killed, and only then, release it:\n  %s",
				r.commandLine("force-unlock", "-force", lock.ID))
		}
	}
}

// rollBackWithoutRetry puts back every failed update after a credential error,
// and those of helm releases after any other.
func (r *run) rollBackWithoutRetry(a *attempt) error {
	failed := a.Progress.FailedUpdates()
	helm := slices.DeleteFunc(slices.Clone(failed), func(address string) bool { return !strings.Contains(address, "helm_release.") })
	everything := a.has(rules.CredentialExpiry) && !a.foreign
	if a.rolledBack || a.unsaved || r.hosted() || !r.rules.On(rules.FailedUpdate) || len(failed) == 0 || len(helm) == 0 && !everything {
		return nil
	}
	snap, err := r.readState()
	if err == nil && a.before == nil {
		err = errors.New("the state before the apply is not known")
	}
	if err != nil {
		return fmt.Errorf("%s; run `%s`, and check that the next plan shows the change",
			about(failed, fmt.Sprintf("the update failed, and may be stored as done: %v", err)), r.mendStateCommand())
	}
	return r.settle(a, snap, r.rollBack(a, snap, !everything))
}

// rollBack edits snap so that it no longer claims a's failed updates.
func (r *run) rollBack(a *attempt, snap *state.Snapshot, helmOnly bool) []rules.Edit {
	if !r.rules.On(rules.FailedUpdate) || a.before == nil || snap.State == nil || a.before.Lineage != snap.Lineage {
		return nil
	}
	return snap.RollBack(a.before, a.Progress.FailedUpdates(), helmOnly)
}

// settle saves the edits that follow a failed attempt. If it cannot, the
// attempt's journal stays for the next run.
func (r *run) settle(a *attempt, snap *state.Snapshot, edits []rules.Edit) error {
	a.rolledBack = true
	if err := r.saveEdits(snap, edits); err != nil {
		return err
	}
	a.journal.Discard()
	return nil
}
