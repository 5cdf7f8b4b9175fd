package rules

// helmStalePassword is the rule for a Helm provider that logs in to a chart's registry with the repository_password
// in the state, and not with the one in the configuration. Its error reads like any refused login. Only the
// provider's version tells it from one that new credentials would cure: see [Set.ClassifyRun].
var helmStalePassword = Rule{
	Name: HelmStalePassword,
	advice: advise("the registry refused the login, and hashicorp/helm 3.0.0 to 3.1.1 log in with the old " +
		"repository_password in the state, so new credentials cannot help; upgrade the provider to 3.1.2 or later"),
}

// usedStalePassword reports whether a refused login was made for a release that the state already holds.
func usedStalePassword(m message, run Run) bool {
	return m.kind == helmRelease && registryLoginRefused(m) && !run.Progress.Steps(m.address).Creating &&
		run.Providers != nil && stalePasswordFault.in(run.Providers()) != ""
}
