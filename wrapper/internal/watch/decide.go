package watch

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"tfmend/rules"
	"tfmend/wrapper/internal/proc"
)

// Remedy is what is done about a failed attempt.
type Remedy int

// The remedies.
const (
	// Stop leaves a state from which the next plan shows all that remains, and says what to do.
	Stop Remedy = iota
	// Repeat runs the command again. It is for one that has changed nothing.
	Repeat
	// Resume applies what is left of the approved plan.
	Resume
	// Stage looks for a pending cluster change behind a provider that has no settings.
	Stage
)

// Step is the decision on a failed attempt. Its parts are carried out in this order.
type Step struct {
	// Renew is set if the refresh command is to be run.
	Renew bool
	// Rescue is set if the attempt's state is to be saved and its lock released.
	Rescue bool
	Remedy Remedy
	// Why is the reason for a Stop. It is nil if the errors' own advice says it all.
	Why error
}

// Situation is what the decision depends on, besides the attempt.
type Situation struct {
	// Hosted is set if the command executes remotely.
	Hosted bool
	// Interrupted is set after one interrupt, and Abandoned after a second.
	Interrupted, Abandoned bool
	// CanRenew is set if there is a refresh command, and MayRescue unless that rule is off.
	CanRenew, MayRescue bool
	// Retries is the most that the user allows.
	Retries int
}

func situationOf(job *Job) Situation {
	supervisor := job.Terraform.Supervisor
	return Situation{
		Hosted: job.Store.Hosted(), Interrupted: supervisor.Interrupted(), Abandoned: supervisor.Abandoned(),
		CanRenew: job.canRenew(), MayRescue: job.Rules.On(rules.StateNotSaved), Retries: job.Retries,
	}
}

// decide picks the step that follows a failed attempt.
func decide(a Attempt, s Situation) Step {
	if s.Hosted {
		return Step{Why: errors.New("the run executes remotely, where tfmend cannot repair it")}
	}
	step := Step{Rescue: a.Unfinished.Any() && s.MayRescue && !s.Abandoned}
	step.Remedy, step.Why = remedyFor(a, s)
	// A rescue always renews first: whatever error a lost backend gave, new credentials are
	// the best chance of reaching it.
	retries := step.Remedy == Repeat || step.Remedy == Resume
	step.Renew = s.CanRenew && (step.Rescue || retries && a.Asks(rules.Renewal))
	return step
}

// errRetryFailed is the reason for stopping after the last retry that is allowed.
var errRetryFailed = errors.New("the retry did not succeed")

func remedyFor(a Attempt, s Situation) (Remedy, error) {
	forbidding := slices.IndexFunc(a.Others, func(v rules.Verdict) bool { return !v.Retry })
	hopeful := func(v rules.Verdict) bool { return v.Retry || v.Asks(rules.Renewal) }
	added, changed, destroyed := a.Progress.Finished()
	progressed, spent := added+changed+destroyed > 0, a.Retry > 0 && a.Retry >= s.Retries
	switch {
	case a.Interrupted || s.Interrupted:
		return Stop, proc.ErrInterrupted
	case a.Declined:
		return Stop, nil
	case spent && (forbidding >= 0 || len(a.Errors) == 0 || !progressed):
		return Stop, errRetryFailed
	case spent && s.Retries == 1:
		return Stop, fmt.Errorf("%w, and tfmend retries only once; TFMEND_RETRIES allows more", errRetryFailed)
	case spent:
		return Stop, fmt.Errorf("%w, and TFMEND_RETRIES allows only %d", errRetryFailed, s.Retries)
	case a.Unfinished.Any() && !s.MayRescue:
		return Stop, nil
	// An attempt that never loaded the state has changed nothing, so its errors decide.
	case a.Unfinished.Any() && !a.Unfinished.Unreported && !a.backendExpired():
		return Stop, errors.New("the backend failed, and nothing shows that its credentials had expired")
	case a.Retry == 0 && a.Asks(rules.Staging):
		return Stage, nil
	case forbidding >= 0 && slices.ContainsFunc(a.Verdicts, hopeful):
		return Stop, fmt.Errorf("the run has other errors too, such as %s", nameError(a.otherErrors()[forbidding]))
	case forbidding >= 0 || a.Exit.Code != 1 || len(a.Errors) == 0:
		return Stop, nil
	case s.Retries == 0:
		return Stop, errors.New("TFMEND_RETRIES is 0")
	case a.Retry > 0 && !progressed:
		return Stop, errors.New("the last attempt finished no change, so another would only fail again")
	case a.Blind:
		return Stop, errors.New("-concise hides how far the apply got")
	case a.Asks(rules.Rerun) && !a.Progress.Began():
		return Repeat, nil
	case a.Saved || a.Plan != nil || a.Progress.Began():
		return Resume, nil
	default:
		return Repeat, nil
	}
}

// maxHeading is more than any of Terraform's own headings needs.
const maxHeading = 80

// nameError names an error by its address, and by its heading
// up to where a quoted value or a server's answer, and so a secret, may begin.
func nameError(d rules.Diagnostic) string {
	heading := d.Summary[:min(strings.IndexAny(d.Summary+":", ":\"'`(={"), maxHeading)]
	name := fmt.Sprintf("%q", strings.TrimSpace(strings.ToValidUTF8(heading, "")))
	if d.Address != "" {
		name += " at " + d.Address
	}
	return name
}
