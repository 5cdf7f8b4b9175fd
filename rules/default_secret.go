package rules

import (
	"strings"

	"tfmend/internal/lazy"
)

var defaultSecret = Rule{
	Name: DefaultSecret, judge: judgeDefaultSecret, Asks: Untaint, Action: "kept",
	Edit: "the account was created, and only its default secret never appeared; untainted it",
}

var (
	secretWaitText   = lazy.Regexp(`Waiting for default secret of \S+ to appear`)
	secretLookupText = lazy.Regexp(`Failed to discover the default service account token`,
		`Unable to find any service accounts tokens`)
)

func judgeDefaultSecret(m message, _ Set) (Verdict, bool) {
	waited := secretWaitText().MatchString(m.text)
	if m.relayed || !waited && !secretLookupText().MatchString(m.text) {
		return Verdict{}, false
	}
	// The lookup's heading also stands over errors from the API, such as a 401.
	if _, expired := m.expiredAt(); expired {
		return Verdict{}, false
	}
	return Verdict{
		Rule: DefaultSecret,
		// Only a resource leaves a tainted account behind; a data source would fail the same way again.
		Retry: waited && m.managed && strings.Contains(m.kind, "service_account"),
		Advice: "Kubernetes 1.24 and later make no token Secret for a service account; " +
			"upgrade the kubernetes provider to 2.13.0 or later, " +
			"and if a token is needed declare a kubernetes_secret of type kubernetes.io/service-account-token " +
			"with the annotation kubernetes.io/service-account.name",
	}, true
}
