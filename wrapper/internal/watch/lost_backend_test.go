package watch

import (
	"testing"

	"tfmend/rules"
	"tfmend/wrapper/internal/rescue"
	"tfmend/wrapper/internal/state"
)

// lostBackend is an apply that ended with these errors, and then could neither save nor unlock.
func lostBackend(cause, program string, errs ...rules.Diagnostic) Attempt {
	a := failedApply("created t.c", append(errs,
		rules.Diagnostic{Summary: "Failed to save state", Detail: "Error saving state:\n" + cause},
		rules.Diagnostic{Summary: "Failed to persist state to backend",
			Detail: "The error has prevented " + program + " from writing."},
		rules.Diagnostic{Summary: "Error releasing the state lock", Detail: "Error message: " + cause},
	)...)
	a.Unfinished = rescue.Unfinished{Unsaved: true, Locked: true}
	a.Others = rules.Set{}.ClassifyAll(a.otherErrors())
	return a
}

const expiredPassword = "HTTP error: 401"

func TestFailedSavesAreNeverUndercounted(t *testing.T) {
	failedSave := rules.Diagnostic{Summary: expiredPassword}
	interrupted, killed := lostBackend(expiredPassword, "Terraform"), lostBackend(expiredPassword, "Terraform")
	interrupted.Interrupted, killed.Exit.Code = true, 137
	for name, c := range map[string]struct {
		attempt Attempt
		path    string
		want    uint64
	}{
		"the last save":      {lostBackend(expiredPassword, "Terraform", unknownError), "", 1},
		"two more before it": {lostBackend(expiredPassword, "Terraform", failedSave, failedSave), "", 3},
		"OpenTofu":           {lostBackend(expiredPassword, "OpenTofu"), "", 2},
		"an interrupt":       {interrupted, "", 0},
		"a kill":             {killed, "", 0},
		"errors are missing": {failedApply("", failedSave), "", 0},
		"a local state":      {lostBackend(expiredPassword, "Terraform"), "terraform.tfstate", 0},
	} {
		if got := c.attempt.serialAhead(state.Location{Path: c.path}); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestALostBackendIsRescuedWhateverFollows(t *testing.T) {
	resume, stop := Step{Renew: true, Rescue: true, Remedy: Resume}, Step{Renew: true, Rescue: true}
	beside := func(cause string, errs ...rules.Diagnostic) func(*Attempt, *Situation) {
		return func(a *Attempt, _ *Situation) { *a = lostBackend(cause, "Terraform", errs...) }
	}
	for name, c := range map[string]struct {
		change func(*Attempt, *Situation)
		want   Step
	}{
		"an expiry":           {beside(expiredPassword), resume},
		"an earlier save too": {beside(expiredPassword, rules.Diagnostic{Summary: expiredPassword}), resume},
		"another bare error":  {beside(expiredPassword, rules.Diagnostic{Summary: "HTTP error: 4"}), stop},
		"an unknown error":    {beside(expiredPassword, unknownError), stop},
		"an unknown cause":    {beside("connection reset"), stop},
		"a second expiry":     {func(a *Attempt, _ *Situation) { a.Retry = 1 }, stop},
		"no retries":          {func(_ *Attempt, s *Situation) { s.Retries = 0 }, stop},
		"an interrupt":        {func(_ *Attempt, s *Situation) { s.Interrupted = true }, stop},
		"no refresh command": {func(_ *Attempt, s *Situation) { s.CanRenew = false },
			Step{Rescue: true, Remedy: Resume}},
		"a second interrupt": {func(_ *Attempt, s *Situation) { s.Interrupted, s.Abandoned = true, true }, Step{}},
		"the rule is off":    {func(_ *Attempt, s *Situation) { s.MayRescue = false }, Step{}},
		"a remote run":       {func(_ *Attempt, s *Situation) { s.Hosted = true }, Step{}},
	} {
		a, s := lostBackend(expiredPassword, "Terraform"), Situation{CanRenew: true, MayRescue: true, Retries: 1}
		c.change(&a, &s)
		got := decide(a, s)
		if got.Why = nil; got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
