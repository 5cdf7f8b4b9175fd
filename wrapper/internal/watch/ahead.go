package watch

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"tfmend/internal/tfplan"
	"tfmend/rules"
	"tfmend/wrapper/internal/report"
	"tfmend/wrapper/internal/resume"
)

// renewAhead returns the first launch. That is the given one, unless it applies a saved plan
// whose token has run out: then it is the whole of that plan with the token renewed.
// It also reports whether it renewed. An error means that nothing may be applied.
func (f flow) renewAhead(given launch) (launch, bool, error) {
	tf, say := f.job.Terraform, f.job.Report
	expired := resume.FindExpired(given.Plan, given.Before, tf.Env, f.run.relay.covers)
	if len(expired.Tokens) == 0 || !f.job.Rules.On(rules.CredentialExpiry) {
		return given, false, nil
	}
	action, next := "renewed", "renewing it before the apply"
	if f.job.Observe {
		action, next = observed, "would renew it before the apply"
	}
	for _, t := range expired.Tokens {
		say.Emit(report.Event{
			Addresses: t.Work, Rule: rules.CredentialExpiry, Action: action,
			Text: fmt.Sprintf("the token of %s, from %s, ran out at %s; %s (%s)",
				t.Provider, t.Name, t.Expires.Format(time.RFC3339), next, rules.CredentialExpiry),
		})
	}
	if f.job.Observe {
		return given, false, nil
	}

	env, printed := tf.Env, f.access.renewed
	renewed, err := f.renewedLaunch(given, expired)
	_, refused := errors.AsType[resume.Stop](err)
	hidden := slices.IndexFunc(expired.Tokens, resume.ExpiredToken.Hidden)
	switch {
	case err == nil:
		return renewed, true, nil
	case refused || tf.Supervisor.Interrupted():
		return launch{}, false, fmt.Errorf("not applying: %w", err)
	case hidden >= 0:
		return launch{}, false, fmt.Errorf("not applying, because %s takes a refused token for a missing object, "+
			"and the token cannot be renewed: %w", expired.Tokens[hidden].Provider, err)
	}
	// What the refresh command printed is dropped, since nothing has shown that it is for
	// the plan's account or cluster.
	tf.Env, f.access.renewed = env, printed
	say.Warn("cannot renew the token: %v; leaving it to Terraform", err)
	return given, false, nil
}

// renewedLaunch returns the apply of the whole saved plan with new tokens. It writes nothing,
// as that would make the plan stale, should Terraform have to apply it after all.
func (f flow) renewedLaunch(given launch, expired resume.Expired) (launch, error) {
	renews := f.job.Refresher.Command != ""
	if renews {
		if err := f.access.refresh(); err != nil {
			return launch{}, err
		}
	}
	if err := f.access.checkPlanBackend(given.Plan); err != nil {
		return launch{}, err
	}
	defer resume.SaveMemory()()
	var notBegun tfplan.Progress
	plan, err := resume.ReadPlan(given.Plan, given.Before, &notBegun)
	if err != nil {
		return launch{}, err
	}
	snap, err := f.job.Store.Read()
	if err != nil {
		return launch{}, fmt.Errorf("cannot read the state: %w", err)
	}
	if err := notBegun.CheckCurrent(plan.Changes, given.Before, snap.State, false); err != nil {
		return launch{}, fmt.Errorf("%w; make a new plan", err)
	}
	rest, err := resume.Renew(f.resumer(renews), plan, snap.State, expired)
	if err != nil {
		return launch{}, err
	}
	return f.launchRemainder(rest, snap.State, given.Retry) // this is not the retry
}
