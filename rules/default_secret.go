package rules

import (
	"strings"

	"tfmend/internal/addr"
)

var defaultSecret = Rule{
	Name: DefaultSecret, Asks: Untaint, Action: "kept",
	Edit: "the account was created, and only its default secret never appeared; untainted it",
	// The lookup's heading also stands over errors from the API, such as a 401.
	match: func(m message) bool { return (waitedForSecret(m) || foundNoSecret(m)) && !expired(m) },
	// Only a resource leaves a tainted account behind; a data source would fail the same way again.
	retry: func(m message) bool {
		return waitedForSecret(m) && addr.Managed(m.address) && strings.Contains(m.kind, "service_account")
	},
	advice: advise("Kubernetes 1.24 and later make no token Secret for a service account; " +
		"upgrade the kubernetes provider to 2.13.0 or later, " +
		"and if a token is needed declare a kubernetes_secret of type kubernetes.io/service-account-token " +
		"with the annotation kubernetes.io/service-account.name"),
}

var (
	waitedForSecret = contains(`Waiting for default secret of \S+ to appear`)
	foundNoSecret   = contains(`Failed to discover the default service account token`,
		`Unable to find any service accounts tokens`)
)
