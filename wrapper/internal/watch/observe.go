package watch

import (
	"tfmend/rules"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/report"
)

// observed is the action in the record for something that TFMEND_OBSERVE kept tfmend from doing.
const observed = "observed"

// observed says what tfmend would have done about a failed attempt, and gives the usual advice.
func (d adviser) observed(a Attempt, step Step) {
	d.report.Console.Release(false)
	would := func(rule string, addresses []string, text string) {
		text = "would " + text + " (" + rule + ")"
		d.report.Emit(report.Event{Addresses: addresses, Rule: rule, Action: observed, Text: text})
	}
	if step.Renew {
		would(a.ruleAsking(rules.Renewal), nil, "run TFMEND_REFRESH_COMMAND")
	}
	if step.Rescue {
		would(rules.StateNotSaved, nil, "save any "+config.ErroredFile+" of this run's, and release its lock")
	}
	failed := a.damage(nil).FailedUpdates(step.Remedy == Resume)
	if len(failed) > 0 && d.rules.On(rules.FailedUpdate) && !d.store.Hosted() {
		would(rules.FailedUpdate, failed, "restore its state if that holds the failed update")
	}
	switch step.Remedy {
	case Resume:
		d.report.Announce("%s; would resume the apply", causes(d.report, a, observed))
	case Repeat:
		d.report.Announce("%s; would run %s again", causes(d.report, a, observed), a.Command)
	case Stage:
		would(a.ruleAsking(rules.Staging), a.asking(rules.Staging),
			"look for a cluster change behind this, to apply first")
	}
	d.stopped(a, a.Unfinished, step.Why)
}

// ruleAsking names the first rule that asks for one of these needs, or is "" if none does.
func (a Attempt) ruleAsking(needs rules.Need) string {
	for _, v := range a.Verdicts {
		if v.Asks(needs) {
			return v.Rule
		}
	}
	return ""
}

// wouldMend says which edits TFMEND_OBSERVE keeps from being saved.
func (m repairer) wouldMend(edits []rules.Edit) {
	for _, e := range edits {
		m.report.Emit(report.Event{
			Addresses: []string{e.Address}, Rule: e.Rule, Action: observed,
			Text: "would repair its state (" + e.Rule + ")",
		})
	}
}
