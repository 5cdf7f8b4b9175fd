package rules

import (
	"regexp"
	"slices"
	"strings"

	"tfmend/internal/tfstate"
	"tfmend/internal/words"
)

// Verdict is what the rules make of one error.
type Verdict struct {
	Rule    string `json:"rule"`
	Address string `json:"address"`
	Retry   bool   `json:"retry"`
	// Advice never quotes the error, whose text may hold a secret.
	Advice string `json:"advice"`
}

// Asks reports whether the verdict asks for any of these needs.
func (v Verdict) Asks(needs Need) bool { return Named(v.Rule).Asks&needs != 0 }

// Explain returns the verdict's advice. For a pending release it reads the state, to put real names in the commands.
func (v Verdict) Explain(state func() *tfstate.State) string {
	if v.Rule != HelmPending {
		return v.Advice
	}
	s := state()
	return helmPendingAdvice(s.Attribute(v.Address, "name"), s.Attribute(v.Address, "namespace"))
}

// Custom is a team's own rule: an error that matches may be retried. Match sees the
// summary and the detail on one line, with each run of white space reduced to one space.
type Custom struct {
	Name  string
	Match *regexp.Regexp
}

// verdictName is the rule's name in a verdict. A team may have chosen a name before a built-in rule
// took it, and its errors must not get that rule's remedy.
func (c Custom) verdictName() string {
	if _, taken := builtIn(c.Name); taken {
		return "team." + c.Name
	}
	return c.Name
}

// Set is the rules in force. The zero value is every built-in rule.
type Set struct {
	Skip   []string // rule names, or "all"
	Custom []Custom
}

// On reports whether the named rule is in force.
func (s Set) On(rule string) bool {
	return !slices.Contains(s.Skip, rule) && !slices.Contains(s.Skip, "all")
}

// Classify gives the verdict on one error. Most built-in rules come before a team's.
func (s Set) Classify(d Diagnostic) Verdict { return s.classify(normalise(d)) }

func (s Set) classify(m message) Verdict {
	v := Verdict{Rule: Unknown, Address: m.address}
	if unsaved(m) || lockNotReleased(m) {
		if rule, advice := explainLostBackend(m, s.On(CredentialExpiry)); s.On(rule) {
			v.Rule, v.Advice = rule, advice
		}
		return v
	}
	if r := firstMatch(m); r != nil {
		if s.On(r.Name) {
			v.Rule, v.Advice, v.Retry = r.Name, r.advice(m), r.retry != nil && r.retry(m)
		}
		if r.final || s.On(r.Name) && !r.overridable {
			return v
		}
	}
	for _, c := range s.Custom {
		if s.On(c.Name) && c.Match.MatchString(m.text) {
			v.Rule, v.Advice, v.Retry = c.verdictName(), "a rule in .tfmend.hcl allows a retry of this error", true
			break
		}
	}
	return v
}

// ClassifyAll gives one verdict for each error of a run. If the run could not save its state, none
// says Retry, because a second apply would fork the state.
func (s Set) ClassifyAll(ds []Diagnostic) []Verdict {
	return s.classifyEach(ds, func(_ message, v Verdict) Verdict { return v })
}

// classifyEach is [Set.ClassifyAll], with each verdict passed through revise first.
func (s Set) classifyEach(ds []Diagnostic, revise func(message, Verdict) Verdict) []Verdict {
	verdicts := make([]Verdict, len(ds))
	anyUnsaved := false
	for i, d := range ds {
		m := normalise(d)
		verdicts[i] = revise(m, s.classify(m))
		anyUnsaved = anyUnsaved || unsaved(m)
	}
	for i := range verdicts {
		if v := &verdicts[i]; anyUnsaved && v.Retry {
			v.Retry = false
			v.Advice += "; but first recover the state that this run could not save"
		}
	}
	return verdicts
}

// ClassifyRun is [Set.ClassifyAll] for a run that was watched. A suspected expiry may be retried if the
// credentials can be renewed and have worked. Otherwise its error is unknown.
func (s Set) ClassifyRun(ds []Diagnostic, run Run) []Verdict {
	worked := answeredBy(run.Progress, ds)
	named := slices.ContainsFunc(ds, func(d Diagnostic) bool { return s.Classify(d).Rule == CredentialExpiry })
	return s.classifyEach(ds, func(m message, v Verdict) Verdict {
		// If a run loses its backend at the end, the backend's credentials worked when it began.
		lost := unsaved(m) || lockNotReleased(m)
		reread := run.StateRead && v.Address == "" && strings.Contains(strings.ToLower(m.text), "error loading state")
		proven := run.Renewable && (run.Earlier || lost || reread || worked[serviceOf(m.address)])
		switch applies := Named(v.Rule).applies; {
		case v.Rule == CredentialSuspected && s.On(HelmStalePassword) && usedStalePassword(m, run):
			v.Rule, v.Advice = HelmStalePassword, helmStalePassword.advice(m)
		case v.Rule == CredentialSuspected && proven:
			v.Retry = true
		case v.Rule == CredentialSuspected, applies != nil && !applies(run):
			return Verdict{Rule: Unknown, Address: v.Address}
		// Beside an error that names the expiry, a refusal by the backend is more than a suspicion.
		case lost && proven && suspected(m) && named:
			v.Rule = CredentialExpiry
		case lost && proven && suspected(m) && s.On(CredentialSuspected):
			v.Rule = CredentialSuspected
		}
		return v
	})
}

// StateChecks names the rules that repair a state before any error.
func StateChecks() []string { return []string{NullIdentity, FailedUpdate} }

// ChecksState reports whether one of those rules is in force.
func (s Set) ChecksState() bool { return slices.ContainsFunc(StateChecks(), s.On) }

// Repair removes from the state the identities that the errors of a run find fault with, and those
// whose damage shows in the state itself.
func (s Set) Repair(state *tfstate.State, errs []Diagnostic) (edits []Edit) {
	var addresses, fields []string
	for _, d := range errs {
		switch s.Classify(d).Rule {
		case NullIdentity:
			addresses = append(addresses, d.Address)
		case UndecodableIdentity:
			fields = append(fields, normalise(d).capture(unknownField()))
		}
	}
	if s.On(NullIdentity) {
		edits = DropNullIdentities(state, addresses...)
	}
	if len(fields) > 0 {
		edits = append(edits, dropUndecodableIdentities(state, words.Distinct(fields))...)
	}
	return edits
}
