package watch

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"tfmend/internal/shell"
	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/internal/words"
	"tfmend/rules"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/report"
	"tfmend/wrapper/internal/rescue"
	"tfmend/wrapper/internal/resume"
	"tfmend/wrapper/internal/tfcli"
)

// explainStop ends a failed attempt. left is what remains to be rescued, and why, if
// not nil, is what kept tfmend from going on. Of errors that no rule knows it says nothing.
func explainStop(job *Job, a Attempt, left rescue.Unfinished, why error) {
	job.Report.Console.Release(false)
	needsRescue := left.Any() && job.Rules.On(rules.StateNotSaved)
	unproven := errors.Is(why, rescue.ErrUnproven)
	switch {
	case errors.Is(why, errRetryFailed), needsRescue && unproven && !a.Known():
		job.Report.Fail("%v", why)
	case why != nil && a.Known():
		job.Report.Fail("not retrying: %v", why)
	}
	verdicts := a.Verdicts
	if a.Unfinished.Any() && !left.Any() && !job.Store.Hosted() {
		verdicts = a.Others
	}
	// A resume that stops has its own next step, and advice on the attempt's errors would hide it.
	if _, stop := errors.AsType[resume.Stop](why); !stop {
		explainVerdicts(job, a, verdicts, left)
	}
	if needsRescue {
		explainRescue(job, left, unproven)
		return
	}
	// The attempt's own errors have had their advice, but not those of a call that the user did not see.
	failure, _ := errors.AsType[tfcli.Failure](why)
	if i := slices.IndexFunc(a.Errors, rules.LockRefused); i >= 0 {
		explainHeldLock(job, a.Errors[i])
	} else if i := slices.IndexFunc(failure.Errors, rules.LockRefused); i >= 0 {
		if v := job.Rules.Classify(failure.Errors[i]); v.Rule == rules.StateLocked {
			explainVerdicts(job, a, []rules.Verdict{v}, rescue.Unfinished{})
		}
		explainHeldLock(job, failure.Errors[i])
	}
}

// explainVerdicts gives each distinct piece of advice once.
func explainVerdicts(job *Job, a Attempt, verdicts []rules.Verdict, left rescue.Unfinished) {
	known := sync.OnceValue(func() *tfstate.State {
		if a.Before == nil && !job.Store.Hosted() {
			if snap, err := job.Store.Read(); err == nil {
				return snap.State
			}
		}
		return a.Before
	})
	var events []report.Event
	for i, v := range verdicts {
		// One failure of the backend makes three errors. They are not explained one by one, as
		// explainRescue gives the next step.
		if left.Any() {
			sameRule := func(w rules.Verdict) bool { return w.Rule == v.Rule }
			unlock := v.Rule == rules.Unknown && rules.LockNotReleased(a.Errors[i]) && job.Rules.On(rules.StateNotSaved)
			if v.Rule == rules.StateNotSaved || unlock || slices.ContainsFunc(verdicts[:i], sameRule) ||
				left.Unwritten && rules.Unsaved(a.Errors[i]) {
				continue
			}
		}
		advice := v.Explain(known)
		if job.canRenew() {
			advice = strings.Replace(advice, ", or set TFMEND_REFRESH_COMMAND to a command that renews credentials", "", 1)
		}
		// A team's rule has nothing to say but that it allows a retry.
		if advice == "" || v.Retry && !slices.Contains(rules.Names(), v.Rule) {
			continue
		}
		if v.Rule != rules.Unknown {
			advice += " (" + v.Rule + ")"
		}
		at := slices.IndexFunc(events, func(e report.Event) bool { return e.Text == advice })
		if at < 0 {
			at, events = len(events), append(events,
				report.Event{Level: report.Failure, Text: advice, Rule: v.Rule, Action: "explained"})
		}
		if v.Address != "" && !slices.Contains(events[at].Addresses, v.Address) {
			events[at].Addresses = append(events[at].Addresses, v.Address)
		}
	}
	for _, e := range events {
		job.Report.Emit(e)
	}
}

// explainRescue says what is left, and points to the command that can finish the rescue. It prints no command that
// breaks the lock: by the time that someone runs it, the lock may be another run's. unproven is set if it may be
// already.
func explainRescue(job *Job, left rescue.Unfinished, unproven bool) {
	const file = config.ErroredFile
	what, next := "the state is still locked.", "Once the backend answers, with working credentials, run:"
	switch {
	case left.Unwritten:
		// Terraform claims to have written the file even if it could not create it.
		what = "this run's state reached neither the backend nor " + file + ". If Terraform printed it above, " +
			"save that as " + file + "; if not, import what this run created before you apply."
	case left.Unsaved:
		what = "this run's state is only in " + job.Terraform.Dir.Path(file) +
			", which is kept; do not apply before it is saved."
	case left.Unreported:
		what = "this run may have left the state locked."
	}
	if unproven {
		next = "Another run may hold the lock or have written. Once it has ended, see what can be done with:"
	}
	job.Report.Emit(report.Event{
		Level: report.Failure, Rule: rules.StateNotSaved, Action: "explained",
		Text: what + " " + next + "\n  " + job.Terraform.Dir.CommandLine("mend", "rescue"),
	})
}

// explainHeldLock adds what the error of a held lock does not show: who holds it, where the backend
// has to be asked, and whether that is an earlier run in this directory.
func explainHeldLock(job *Job, refusal rules.Diagnostic) {
	if !job.hasRemoteState() {
		return
	}
	rescuer := rescue.New(job.Terraform, job.Store, job.Report.Rescued)
	lock, found := rules.ParseLock(refusal.Summary + " " + refusal.Detail)
	if !found && job.Rules.On(rules.StateLocked) {
		if asked := rescuer.AskHolder(); asked != nil {
			lock, found = *asked, true
			job.Report.Fail("the backend says that %s (%s)", lock.Describe(time.Now()), rules.StateLocked)
		}
	}
	// With an errored.tfstate, the run began by pointing to the rescue.
	if !job.Rules.On(rules.StateNotSaved) || job.Terraform.Dir.ErroredState() != nil || job.Store.LockEndsWithSession() {
		return
	}
	if record, _ := rescuer.FindRecord(); record != nil && (!found || record.Matches(lock)) {
		job.Report.Fail("an earlier run in this directory could not release its lock; "+
			"to release it if it is still that run's, run:\n  %s", job.Terraform.Dir.CommandLine("mend", "rescue"))
	}
}

// explainReplacements names the approved replacements that no plan would show again by itself, when an
// apply was to be resumed or had been. A resume that stops names them in its own next step.
func explainReplacements(job *Job, a Attempt, step Step, why error) {
	if _, stop := errors.AsType[resume.Stop](why); stop || step.Remedy != Resume && a.Retry == 0 {
		return
	}
	var pending []string
	for _, c := range a.approved() {
		if steps := a.Progress.Steps(c.Address); c.Action == tfplan.Replace && !steps.Created && steps.Deleted == 0 {
			pending = append(pending, c.Address)
		}
	}
	if len(pending) > 0 {
		job.Report.Fail("Terraform may forget approved replacements that have not happened; "+
			"keep them by planning with %s", shell.Quote(config.Flags{}.With("replace", pending...).Args()...))
	}
}

// explainObserved says what tfmend would have done about a failed attempt, and gives the usual advice.
func explainObserved(job *Job, a Attempt, step Step) {
	job.Report.Console.Release(false)
	if step.Renew {
		job.would(cmp.Or(a.ruleAsking(rules.Renewal), rules.StateNotSaved), "run TFMEND_REFRESH_COMMAND")
	}
	if step.Rescue {
		job.would(rules.StateNotSaved, "save any "+config.ErroredFile+" of this run's, and release its lock")
	}
	failed := a.damage(nil).FailedUpdates(step.Remedy == Resume)
	if len(failed) > 0 && job.Rules.On(rules.FailedUpdate) && !job.Store.Hosted() {
		job.would(rules.FailedUpdate, "restore its state if that holds the failed update", failed...)
	}
	switch step.Remedy {
	case Resume:
		announceRetry(job.Report, a, observed, "would resume the apply")
	case Repeat:
		announceRetry(job.Report, a, observed, "would run "+job.Command.Name+" again")
	case Stage:
		job.would(a.ruleAsking(rules.Staging), "look for a cluster change behind this, to apply first",
			a.asking(rules.Staging)...)
	}
	explainStop(job, a, a.left, step.Why)
}

// announceRetry says in each rule's own words why an attempt can be retried, and what comes next.
// It records the action under each rule.
func announceRetry(to *report.Reporter, a Attempt, action, next string) {
	var seen, texts []string
	for _, v := range a.Verdicts {
		rule := rules.Named(v.Rule)
		// The errors of a lost backend allow no retry by themselves. One of them names the expiry.
		if slices.Contains(seen, v.Rule) || rule.Cause == "" && !v.Retry {
			continue
		}
		seen = append(seen, v.Rule)
		text := cmp.Or(rule.Cause, v.Advice)
		if rule.Cause != "" && !strings.HasSuffix(text, rule.Name) {
			text += " (" + rule.Name + ")"
		}
		addresses := a.where(func(w rules.Verdict) bool { return w.Rule == v.Rule })
		to.Emit(report.Event{Addresses: addresses, Rule: v.Rule, Action: action})
		texts = append(texts, words.About(addresses, text))
	}
	to.Announce("%s; %s", strings.Join(texts, "; "), next)
}
