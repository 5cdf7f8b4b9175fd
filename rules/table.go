package rules

import (
	"slices"
	"time"

	"tfmend/internal/tfstate"
)

// table holds the built-in rules. They are asked in order, and the first to
// recognise an error decides it. Rules that forbid a retry come before those
// about credentials, since their errors often quote an expired token as well.
var table = []*Rule{
	&nullIdentity,
	&undecodableIdentity,
	&stateNotSaved,
	&stateLocked,
	&helmPending,
	&helmNameInUse,
	&identityChanged,
	&missingIdentity,
	&defaultSecret,
	&pluginCache,
	&flakyDownload,
	&providerUnconfigured,
	&credentialExpiry,
	&credentialSuspected,
	&helmStalePassword,
	&transientNetwork,
	&failedUpdate,
	&tokenRelay,
}

// Rule is one known failure, with all the words that tfmend says about it.
type Rule struct {
	Name string
	// Asks is what must be done about the rule's errors, besides retrying.
	Asks Need
	// Cause says in a few words why an attempt is retried. If it is empty, the
	// verdict's advice says so instead.
	Cause string
	// Edit describes the rule's edit of the state, after the address.
	Edit string
	// Action names that edit in one word, for the record.
	Action string
	// Pause is how long to wait before the retry.
	Pause time.Duration

	// judge recognises the rule's errors. It is nil if the failure has no error of its own.
	judge func(message, Set) (Verdict, bool)
	// applies reports whether the verdict holds in the run that had the error. If not, the error is
	// unknown. It is nil if the error's text is enough.
	applies func(message, Run) bool
	// final marks errors that no team's rule may retry, even with this rule skipped.
	final bool
	// yields marks a rule that is less sure or less useful than a team's rule for the same error.
	yields bool
	// mend edits a state. It gets the errors that the rule recognised, and before
	// a command it gets none.
	mend func(*tfstate.State, []Diagnostic) []Edit
	// advise gives more exact advice than the verdict's, from the state.
	advise func(Verdict, *tfstate.State) string
}

// Need is something that a verdict asks of the recovery. Needs combine with |.
type Need uint

const (
	// Renewal asks that the refresh command be run before the retry.
	Renewal Need = 1 << iota
	// Recheck says that the credentials were dead, so that the run's reports of
	// missing objects prove nothing, and its tainted creates may be whole.
	Recheck
	// Proof says that the verdict holds only if a refresh command is set and the
	// credentials worked earlier. [Set.ClassifyRun] settles it.
	Proof
	// Repair says that a retry is pointless unless the rule has edited the state.
	Repair
	// Untaint says that the object is whole though its create failed.
	Untaint
	// Staging asks that the cluster behind the provider be applied first.
	Staging
	// Rerun says that Terraform could not load a provider, so that a saved plan can be applied as it is.
	Rerun
)

// Named returns the rule of this name. Any name that is not built in, other than
// [Unknown], is taken for that of a team's rule.
func Named(name string) Rule {
	if i := slices.IndexFunc(table, func(r *Rule) bool { return r.Name == name }); i >= 0 {
		return *table[i]
	}
	switch name {
	case Unknown:
		return Rule{Name: name}
	case cannotKeep.Name:
		return cannotKeep
	default:
		return Rule{Name: name, Asks: Renewal, Cause: "the error matches the team's rule " + name}
	}
}

// Names lists the built-in rules.
func Names() []string {
	var names []string
	for _, r := range table {
		names = append(names, r.Name)
	}
	return names
}

// Asks reports whether the verdict asks for any of these needs.
func (v Verdict) Asks(needs Need) bool { return Named(v.Rule).Asks&needs != 0 }

// Explain returns the verdict's advice, made exact where a rule can do that from
// the state. It calls state only then.
func (v Verdict) Explain(state func() *tfstate.State) string {
	if advise := Named(v.Rule).advise; advise != nil {
		return advise(v, state())
	}
	return v.Advice
}

// StateChecks names the rules that mend a state before any error.
func StateChecks() []string { return []string{NullIdentity, FailedUpdate} }

// ChecksState reports whether one of those rules is in force.
func (s Set) ChecksState() bool { return slices.ContainsFunc(StateChecks(), s.On) }

// Repair lets each rule in force edit the state, given the errors of a run. With no
// errors, it mends the damage that can be seen in the state itself.
func (s Set) Repair(state *tfstate.State, errs []Diagnostic) []Edit {
	recognised := map[string][]Diagnostic{}
	for _, d := range errs {
		name := s.Classify(d).Rule
		recognised[name] = append(recognised[name], d)
	}
	var edits []Edit
	for _, r := range table {
		if r.mend != nil && s.On(r.Name) {
			edits = append(edits, r.mend(state, recognised[r.Name])...)
		}
	}
	return edits
}
