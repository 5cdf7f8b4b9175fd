package watch

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"sync"

	"tfmend/internal/shell"
	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/internal/words"
	"tfmend/rules"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/report"
	"tfmend/wrapper/internal/rescue"
	"tfmend/wrapper/internal/resume"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/tfcli"
)

// adviser says why a recovery has stopped, and what the user can do. It changes nothing.
type adviser struct {
	store  *state.Store
	rules  rules.Set
	report *report.Reporter
	tf     *tfcli.Client
	// canRenew is set if there is a refresh command.
	canRenew bool
}

// stopped ends a failed attempt. left is what remains to be rescued, and why, if
// not nil, is what kept tfmend from going on. Of errors that no rule knows it says nothing.
func (d adviser) stopped(a Attempt, left rescue.Unfinished, why error) {
	d.report.Console.Release(false)
	verdicts := a.Verdicts
	if a.Unfinished.Any() && !left.Any() && !d.store.Hosted() {
		verdicts = a.Others
	}
	if spent, ok := errors.AsType[retriesSpent](why); ok {
		d.report.Fail("%v", spent)
	} else if why != nil && a.Known() {
		d.report.Fail("not retrying: %v", why)
	}
	// A resume that stops has its own next step, and advice on the attempt's errors would hide it.
	if _, stop := errors.AsType[resume.Stop](why); !stop {
		d.onVerdicts(a, verdicts, left)
	}
	d.onBackend(a, left, why)
}

// onVerdicts gives each distinct piece of advice once.
func (d adviser) onVerdicts(a Attempt, verdicts []rules.Verdict, left rescue.Unfinished) {
	known := sync.OnceValue(func() *tfstate.State {
		if a.Before == nil && !d.store.Hosted() {
			if snap, err := d.store.Read(); err == nil {
				return snap.State
			}
		}
		return a.Before
	})
	var events []report.Event
	for i, v := range verdicts {
		// One failure of the backend makes three errors. They are not explained one by one, as
		// onUnfinished gives the next step.
		sameRule := func(w rules.Verdict) bool { return w.Rule == v.Rule }
		unlock := v.Rule == rules.Unknown && rules.LockNotReleased(a.Errors[i]) && d.rules.On(rules.StateNotSaved)
		repeated := left.Any() && (v.Rule == rules.StateNotSaved || unlock || slices.ContainsFunc(verdicts[:i], sameRule))
		advice := v.Explain(known)
		if d.canRenew {
			advice = strings.Replace(advice, ", or set TFMEND_REFRESH_COMMAND to a command that renews credentials", "", 1)
		}
		// A team's rule has nothing to say but that it allows a retry.
		if repeated || left.Unwritten && rules.Unsaved(a.Errors[i]) || advice == "" ||
			v.Retry && !slices.Contains(rules.Names(), v.Rule) {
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
		d.report.Emit(e)
	}
}

// onReplacements names the approved replacements that no plan would show again by itself.
func (d adviser) onReplacements(a Attempt) {
	var pending []string
	for _, c := range a.approved() {
		if steps := a.Progress.Steps(c.Address); c.Action == tfplan.Replace && !steps.Created && steps.Deleted == 0 {
			pending = append(pending, c.Address)
		}
	}
	if len(pending) > 0 {
		d.report.Fail("Terraform may forget approved replacements that have not happened; "+
			"keep them by planning with %s",
			shell.Quote(config.Flags{}.With("replace", pending...).Args()...))
	}
}

// announceRetry says why an attempt is retried, in each rule's own words, and what comes next.
func announceRetry(to *report.Reporter, a Attempt, next string) {
	to.Announce("%s; %s", causes(to, a, "retried"), next)
}

// causes says in a few words why an attempt can be retried, and records the action under each rule.
func causes(to *report.Reporter, a Attempt, action string) string {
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
	return strings.Join(texts, "; ")
}
