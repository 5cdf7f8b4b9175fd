package rules

import (
	"slices"
	"strings"

	"tfmend/internal/tfplan"
)

// Run is what is known of a run, apart from its errors.
type Run struct {
	// Renewable is set if there is a refresh command.
	Renewable bool
	// Earlier is set if the credentials worked before the run: for its saved plan, or in an earlier attempt.
	Earlier bool
	// Progress is what the run did.
	Progress *tfplan.Progress
	// StateRead is set if the state was read just before the run, so that the backend's credentials worked.
	StateRead bool
	// PluginCache is set if a plugin cache is configured.
	PluginCache bool
	// Providers returns the version of each provider in the lock file, by source address. It may be nil.
	Providers func() map[string]string
}

// ClassifyRun is [Set.ClassifyAll] for a run that was watched. A verdict that asks for [Proof] allows a
// retry if the credentials can be renewed and have worked. Otherwise its error is unknown.
func (s Set) ClassifyRun(ds []Diagnostic, e Run) []Verdict {
	worked := answeredBy(e.Progress, ds)
	named := slices.ContainsFunc(ds, func(d Diagnostic) bool { return s.Classify(d).Rule == CredentialExpiry })
	return s.judgeEach(ds, func(m message, v Verdict) Verdict {
		// If a run loses its backend at the end, the backend's credentials worked when it began.
		lost := m.stateNotSaved() || m.lockNotReleased()
		reread := e.StateRead && v.Address == "" && strings.Contains(strings.ToLower(m.text), "error loading state")
		proven := e.Renewable && (e.Earlier || lost || reread || worked[signsInTo(m.kind)])
		switch applies := Named(v.Rule).applies; {
		case applies != nil && !applies(m, e):
			return Verdict{Rule: Unknown, Address: v.Address}
		case v.Rule == CredentialSuspected && s.On(HelmStalePassword) && usedStalePassword(m, e):
			return Verdict{Rule: HelmStalePassword, Address: v.Address, Advice: stalePasswordAdvice}
		// Beside an error that names the expiry, a refusal by the backend is more than a suspicion.
		case lost && proven && named && (v.Rule == CredentialExpiry || m.suspected()):
			v.Rule = CredentialExpiry
		case lost && proven && s.On(CredentialSuspected) && m.suspected():
			v.Rule = CredentialSuspected
		case v.Asks(Proof) && proven:
			v.Retry = true
		case v.Asks(Proof):
			return Verdict{Rule: Unknown, Address: v.Address}
		}
		return v
	})
}

// answeredBy returns the providers, named as by [signsInTo], that read or changed something without
// an error. It holds "" too if there is any, for the errors that have no address.
func answeredBy(p *tfplan.Progress, errs []Diagnostic) map[string]bool {
	// Progress records only the start of a read. The read has succeeded if it gave no
	// error, or if the apply phase began.
	failed := map[string]bool{}
	for _, d := range errs {
		failed[d.Address] = !p.Began()
	}
	answered := slices.DeleteFunc(p.Reads(), func(address string) bool {
		return failed[address] || failed[""]
	})
	for _, address := range p.Addresses() {
		if s := p.Steps(address); s.Created || s.Updated || s.Deleted > 0 {
			answered = append(answered, address)
		}
	}
	providers := map[string]bool{}
	for _, address := range answered {
		if kind, _ := kindOfAddress(address); !WorksLocally(signsInTo(kind)) {
			providers[signsInTo(kind)], providers[""] = true, true
		}
	}
	return providers
}

// signsInTo names the service behind a resource type or a provider.
func signsInTo(kind string) string {
	provider, _, _ := strings.Cut(strings.TrimSuffix(kind, "-beta"), "_")
	if TalksToKubernetes(provider) {
		return "kubernetes"
	}
	return provider
}
