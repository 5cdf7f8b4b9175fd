package wrapper

import (
	"slices"
	"time"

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
		if a.unwritten && rules.Unsaved(a.Errors[i]) {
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
// killed run leaves one behind, as does one whose credentials expire while it
// loads the state. Neither says so, so the lock is not provably theirs, and
// Terraform suggests only -lock=false.
func (r *run) adviseOnHeldLock(a *attempt) {
	// Beside an unsaved state, releasing the lock is not the first step.
	if store, err := r.store(); err != nil || store.Path != "" || a.locked || r.erroredState() != nil || !r.rules.On(rules.StateNotSaved) {
		return
	}
	for _, d := range slices.Concat(a.Errors, a.planErrors) {
		if lock, found := state.ParseLock(d.Detail); found && lock.Who == state.Me() {
			r.console.Fail("the lock was taken by this user on this machine, at %s; if that run has ended, and only then, release it:\n  %s",
				lock.Created.Format(time.RFC3339), r.commandLine("force-unlock", "-force", lock.ID))
		}
	}
}
