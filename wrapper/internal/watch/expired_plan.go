package watch

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"tfmend/internal/addr"
	"tfmend/internal/tfplan"
	"tfmend/rules"
	"tfmend/wrapper/internal/relay"
	"tfmend/wrapper/internal/report"
	"tfmend/wrapper/internal/resume"
	"tfmend/wrapper/internal/trace"
)

// renewPlanTokens returns the first launch. That is the given one, unless it applies a saved plan
// whose token has run out: then it is the whole of that plan with the token renewed.
// An error means that nothing may be applied.
func renewPlanTokens(run *runner, given launch) (launch, error) {
	job, tf := run.Job, run.Terraform
	relayed := func(config *trace.Config, p addr.Provider) bool {
		return relayServes(job) && relay.Handles(p.Type) && relay.Check(p, config, tf.Dir, tf.Env) == nil
	}
	expired := resume.FindExpired(given.Plan, given.Before, tf.Env, relayed)
	if len(expired.Tokens) == 0 || !job.Rules.On(rules.CredentialExpiry) {
		return given, nil
	}
	action, next := "renewed", "renewing it before the apply"
	if job.Observe {
		action, next = observed, "would renew it before the apply"
	}
	for _, t := range expired.Tokens {
		job.Report.Emit(report.Event{
			Addresses: t.Work, Rule: rules.CredentialExpiry, Action: action,
			Text: fmt.Sprintf("the token of %s, from %s, ran out at %s; %s (%s)",
				t.Provider, t.Name, t.Expires.Format(time.RFC3339), next, rules.CredentialExpiry),
		})
	}
	if job.Observe {
		return given, nil
	}

	env, printed := tf.Env, job.printed
	renewed, err := withNewTokens(job, given, expired)
	_, refused := errors.AsType[resume.Stop](err)
	hidden := slices.IndexFunc(expired.Tokens, resume.ExpiredToken.Hidden)
	switch {
	case err == nil:
		run.renewed = true
		return renewed, nil
	case refused || tf.Supervisor.Interrupted():
		return launch{}, fmt.Errorf("not applying: %w", err)
	case hidden >= 0:
		return launch{}, fmt.Errorf("not applying, because %s takes a refused token for a missing object, "+
			"and the token cannot be renewed: %w", expired.Tokens[hidden].Provider, err)
	}
	// What the refresh command printed is dropped, since nothing has shown that it is for
	// the plan's account or cluster.
	tf.Env, job.printed = env, printed
	job.Report.Warn("cannot renew the token: %v; leaving it to Terraform", err)
	return given, nil
}

// withNewTokens returns the apply of the whole saved plan with new tokens. It writes nothing,
// as that would make the plan stale, should Terraform have to apply it after all.
func withNewTokens(job *Job, given launch, expired resume.Expired) (launch, error) {
	if job.canRenew() {
		if err := job.refresh(job.Terraform.Supervisor.Context()); err != nil {
			return launch{}, err
		}
	}
	if err := job.checkBackend(given.Plan); err != nil {
		return launch{}, err
	}
	defer resume.SaveMemory()()
	var notBegun tfplan.Progress
	plan, err := resume.ReadPlan(given.Plan, given.Before, &notBegun)
	if err != nil {
		return launch{}, err
	}
	snap, err := job.readState()
	if err != nil {
		return launch{}, err
	}
	if err := notBegun.CheckCurrent(plan.Changes, given.Before, snap.State, false); err != nil {
		return launch{}, fmt.Errorf("%w; make a new plan", err)
	}
	rest, err := resume.Renew(resumeJob(job, job.canRenew()), plan, snap.State, expired)
	if err != nil {
		return launch{}, err
	}
	return approveRemainder(rest, snap.State, given.Retry) // this is not the retry
}
