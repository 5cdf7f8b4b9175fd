package watch

import (
	"strings"
	"testing"

	"tfmend/rules"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/plantest"
)

var (
	expiredError = rules.Diagnostic{Address: "t.a", Summary: "api error ExpiredToken: The security token included in the request is expired"}
	unknownError = rules.Diagnostic{Address: "t.b", Summary: `Invalid value: "a secret"`}
)

// failedApply returns an attempt that reported these steps and then these errors.
func failedApply(steps string, errs ...rules.Diagnostic) Attempt {
	a := Attempt{Errors: errs, Progress: plantest.Progress(plantest.List(steps)...), Verdicts: rules.Set{}.ClassifyAll(errs)}
	a.Exit.Code, a.Others = 1, a.Verdicts
	return a
}

func TestRemedyForAFailedAttempt(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Attempt, *Situation)
		want   Remedy
		why    string
	}{
		"an expiry":             {func(*Attempt, *Situation) {}, Resume, ""},
		"before the apply":      {func(a *Attempt, _ *Situation) { *a = failedApply("", expiredError) }, Repeat, ""},
		"before a saved apply":  {func(a *Attempt, _ *Situation) { *a = failedApply("", expiredError); a.Saved = true }, Resume, ""},
		"tfmend interrupted":    {func(_ *Attempt, s *Situation) { s.Interrupted = true }, Stop, "interrupt"},
		"Terraform interrupted": {func(a *Attempt, _ *Situation) { a.Interrupted = true }, Stop, "interrupt"},
		"a declined plan":       {func(a *Attempt, _ *Situation) { a.Declined = true }, Stop, ""},
		"a remote run":          {func(_ *Attempt, s *Situation) { s.Hosted = true }, Stop, "remotely"},
		"the retry":             {func(a *Attempt, _ *Situation) { a.Retry = 1 }, Stop, "only once"},
		"no retries":            {func(_ *Attempt, s *Situation) { s.Retries = 0 }, Stop, "TFMEND_RETRIES"},
		"a retry to spare":      {func(a *Attempt, s *Situation) { a.Retry, s.Retries = 1, 2 }, Resume, ""},
		"a retry in vain": {func(a *Attempt, s *Situation) {
			*a = failedApply("creating t.a", expiredError)
			a.Retry, s.Retries = 1, 2
		}, Stop, "no change"},
		"another error too": {func(a *Attempt, _ *Situation) { *a = failedApply("", expiredError, unknownError) }, Stop, `"Invalid value" at t.b`},
		"an unknown error":  {func(a *Attempt, _ *Situation) { *a = failedApply("", unknownError) }, Stop, ""},
		"no error":          {func(a *Attempt, _ *Situation) { *a = failedApply("") }, Stop, ""},
		"a crash":           {func(a *Attempt, _ *Situation) { a.Exit.Code = 11 }, Stop, ""},
		"hidden progress":   {func(a *Attempt, _ *Situation) { a.Blind = true }, Stop, "-concise"},
		"an unsaved state":  {func(a *Attempt, s *Situation) { a.Unfinished.Unsaved, s.MayRescue = true, false }, Stop, ""},
	} {
		a, s := failedApply("created t.c; creating t.a", expiredError), Situation{CanRenew: true, MayRescue: true, Retries: 1}
		c.change(&a, &s)
		step := decide(a, s)
		if step.Remedy != c.want || (step.Why == nil) != (c.why == "") || step.Why != nil && !strings.Contains(step.Why.Error(), c.why) {
			t.Errorf("%s: got remedy %d, %v; want %d, %q", name, step.Remedy, step.Why, c.want, c.why)
		}
		if step.Renew != (c.want != Stop) {
			t.Errorf("%s: the refresh command is run: %t", name, step.Renew)
		}
	}
}

func TestOnlyTheAttemptsOwnStateIsResumed(t *testing.T) {
	a := failedApply("created t.a", expiredError)
	a.serial = new(uint64(2))
	if err := checkOwn(a, nil, plantest.State(2, "t.a")); err != nil {
		t.Error(err)
	}
	if checkOwn(a, nil, plantest.State(3, "t.a")) == nil {
		t.Error("a state that someone wrote during the refresh command passed")
	}
	a.serial, a.Plan, a.Before = nil, &planfile.File{}, plantest.State(1)
	if checkOwn(a, nil, plantest.State(2, "t.a", "t.theirs")) == nil {
		t.Error("a stale plan passed")
	}
}

func TestOnlyWhatARunBeganCountsAsItsOwn(t *testing.T) {
	a := failedApply("updating t.begun")
	a.Plan = plantest.Must(planfile.Parse(plantest.File(
		plantest.Message("keep t.same", "update t.waiting", "update t.begun"), plantest.State(1))))
	if got := a.begun(); len(got) != 1 || got[0].Address != "t.begun" {
		t.Errorf("got %v", got)
	}
}
