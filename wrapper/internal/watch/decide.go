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

func remedyFor(a Attempt, s Situation) (Remedy, error) {
	forbidding := slices.IndexFunc(a.Others, func(v rules.Verdict) bool { return !v.Retry })
	hopeful := func(v rules.Verdict) bool { return v.Retry || v.Asks(rules.Renewal) }
	added, changed, destroyed := a.Progress.Finished()
	switch {
	case a.Interrupted || s.Interrupted:
		return Stop, proc.ErrInterrupted
	case a.Declined:
		return Stop, nil
	case a.Retry > 0 && a.Retry >= s.Retries:
		return Stop, retriesSpent{s.Retries, forbidding < 0 && len(a.Errors) > 0 && added+changed+destroyed > 0}
	case a.Unfinished.Any() && !s.MayRescue:
		return Stop, nil
	case a.checkBackendFailure() != nil:
		return Stop, a.checkBackendFailure()
	case a.Retry == 0 && a.Asks(rules.Staging):
		return Stage, nil
	case forbidding >= 0 && slices.ContainsFunc(a.Verdicts, hopeful):
		return Stop, fmt.Errorf("the run has other errors too, such as %s", a.nameOther(forbidding))
	case forbidding >= 0 || a.Exit.Code != 1 || len(a.Errors) == 0:
		return Stop, nil
	case s.Retries == 0:
		return Stop, errors.New("TFMEND_RETRIES is 0")
	case a.Retry > 0 && added+changed+destroyed == 0:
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

// nameOther names the error behind a.Others[i] by its address, and by its heading
// up to where a quoted value or a server's answer, and so a secret, may begin.
func (a Attempt) nameOther(i int) string {
	d := slices.DeleteFunc(slices.Clone(a.Errors), a.ofLostBackend)[i]
	heading := d.Summary[:min(strings.IndexAny(d.Summary+":", ":\"'`(={"), maxHeading)]
	name := fmt.Sprintf("%q", strings.TrimSpace(strings.ToValidUTF8(heading, "")))
	if d.Address != "" {
		name += " at " + d.Address
	}
	return name
}

// retriesSpent is the reason for stopping after the last retry that is allowed.
type retriesSpent struct {
	limit int
	// helps is set if another retry would have been made.
	helps bool
}

func (e retriesSpent) Error() string {
	if !e.helps {
		return "the retry did not succeed"
	}
	if e.limit == 1 {
		return "the retry did not succeed, and tfmend retries only once; TFMEND_RETRIES allows more"
	}
	return fmt.Sprintf("the retry did not succeed, and TFMEND_RETRIES allows only %d", e.limit)
}
