package recovery

import (
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"time"

	"tfmend/internal/addr"
	"tfmend/rules"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/report"
	"tfmend/wrapper/internal/trace"
)

// doomed is a saved plan that would be applied with tokens that have run out.
type doomed struct {
	tokens []deadToken
	// still returns those that are dead after the sources have been renewed.
	still   func(tokenSources) []deadToken
	sources tokenSources
}

// renewAhead returns the first launch. That is the given one, unless it applies a saved plan
// whose token has run out: then it is the whole of that plan with the token renewed.
// It also reports whether it renewed. An error means that nothing may be applied.
func (f flow) renewAhead(given launch) (launch, bool, error) {
	tf, say := f.job.Terraform, f.job.Report
	d := foresee(given, tokenSources{env: tf.Env}, f.run.relay.covers)
	if len(d.tokens) == 0 || !f.job.Rules.On(rules.CredentialExpiry) {
		return given, false, nil
	}
	action, next := "renewed", "renewing it before the apply"
	if f.job.Observe {
		action, next = observed, "would renew it before the apply"
	}
	for _, t := range d.tokens {
		say.Emit(report.Event{
			Addresses: t.work, Rule: rules.CredentialExpiry, Action: action,
			Text: fmt.Sprintf("the token of %s, from %s, ran out at %s; %s (%s)",
				t.provider, t.name, t.expires.Format(time.RFC3339), next, rules.CredentialExpiry),
		})
	}
	if f.job.Observe {
		return given, false, nil
	}

	env, printed := tf.Env, f.access.renewed
	renewed, err := f.renewedLaunch(given, d)
	_, refused := errors.AsType[afterLook](err)
	hidden := slices.IndexFunc(d.tokens, deadToken.hidden)
	switch {
	case err == nil:
		return renewed, true, nil
	case refused || tf.Supervisor.Interrupted():
		return launch{}, false, fmt.Errorf("not applying: %w", err)
	case hidden >= 0:
		return launch{}, false, fmt.Errorf("not applying, because %s takes a refused token for a missing object, "+
			"and the token cannot be renewed: %w", d.tokens[hidden].provider, err)
	}
	// What the refresh command printed is dropped, since nothing has shown that it is for
	// the plan's account or cluster.
	tf.Env, f.access.renewed = env, printed
	say.Warn("cannot renew the token: %v; leaving it to Terraform", err)
	return given, false, nil
}

// foresee finds the dead tokens of a launch. Of a plan that it cannot read, it finds none.
// It leaves out the providers whose token the relay renews.
func foresee(l launch, sources tokenSources, relayed func(*trace.Config, addr.Provider) bool) doomed {
	if l.Plan == nil || l.Before == nil {
		return doomed{}
	}
	sources.state = l.Before
	sources.variables, _ = l.Plan.Variables()
	if !sources.anyDead(time.Now()) {
		return doomed{}
	}
	plan, err := l.Plan.Plan()
	if err != nil {
		return doomed{}
	}
	text, _ := l.Plan.Sources()
	config, err := trace.Load(text)
	if err != nil {
		return doomed{}
	}
	// A data source that the apply reads again gives a new token by itself.
	sources.state = l.Before.Clone()
	for _, c := range plan.Changes {
		if old := sources.state.Find(c.Address); c.Action == planfile.Read && old != nil {
			sources.state.Remove(old)
		}
	}
	still := func(s tokenSources) []deadToken {
		isRelayed := func(t deadToken) bool { return relayed(config, t.provider) }
		return slices.DeleteFunc(s.dead(config, plan.Changes, time.Now()), isRelayed)
	}
	return doomed{still(sources), still, sources}
}

// renewedLaunch resumes the plan as if an attempt had failed before it began any change.
func (f flow) renewedLaunch(given launch, d doomed) (launch, error) {
	defer debug.SetGCPercent(debug.SetGCPercent(leanGC))
	a := Attempt{launch: given, Command: f.job.Command.Name, Saved: true, Progress: &rules.Progress{}}
	if f.job.Refresher.Command != "" {
		if err := f.access.refresh(); err != nil {
			return launch{}, err
		}
	}
	if err := f.access.checkPlace(a); err != nil {
		return launch{}, err
	}
	r := f.resumer()
	s, err := r.takeStock(a, nil)
	if err != nil {
		return launch{}, err
	}
	now := tokenSources{d.sources.state, maps.Clone(d.sources.variables), r.tf.Env}
	maps.Copy(now.variables, s.variables.Renewed)
	for _, t := range d.still(now) {
		if !t.rereadable {
			return launch{}, notRenewed(t)
		}
	}
	next, err := r.restOfSaved(s)
	if err != nil {
		return launch{}, err
	}
	now.state = next.base
	for _, t := range d.still(now) {
		if slices.ContainsFunc(d.tokens, func(was deadToken) bool { return was.provider == t.provider }) {
			return launch{}, notRenewed(t)
		}
	}
	l, err := r.prepare(s, next)
	if err != nil {
		return launch{}, afterLook{err}
	}
	l.Retry, l.MayRecover = given.Retry, given.MayRecover // this is not the retry
	return l, nil
}

func notRenewed(t deadToken) error {
	return fmt.Errorf("%s still gives a token that has run out; "+
		"set TFMEND_REFRESH_COMMAND to a command that renews it", t.name)
}
