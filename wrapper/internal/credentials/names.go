package credentials

import "tfmend/internal/lazy"

var (
	credentialName = lazy.Regexp(
		`(?i)token|passw(or)?d|secret|credential|(access|private|client|api|app|account|license|auth)_?key|client_cert`,
		`(?i)^username$|conn_str|kubeconfig_raw|jwt|assertion|auth_login|authorization`,
	)
	// These names hold a credential's word, such as "secret", but stand for an address or a setting.
	otherName       = lazy.Regexp(`(?i)^secret_(suffix|name)$|_(url|endpoint)$|^(default|ignore|skip)_`)
	destinationName = lazy.Regexp(
		`(?i)^(host|server|address|url|region|zone|project|tenant_id|subscription_id|account_id)$`,
		`(?i)^(endpoints?|base_url|api_url|server_addr|cluster_ca_certificate)$`,
	)
)

// Named reports whether an argument or variable is named as a credential is. For a
// nested argument, path is the names that lead to it.
func Named(path ...string) bool {
	for _, name := range path {
		if otherName().MatchString(name) {
			return false
		}
		if credentialName().MatchString(name) {
			return true
		}
	}
	return false
}

// NamesDestination reports whether a provider's argument says which account, host or region it works in.
func NamesDestination(path ...string) bool {
	return len(path) > 0 && !otherName().MatchString(path[0]) && !Named(path...) &&
		destinationName().MatchString(path[len(path)-1])
}
