package rules

import "tfmend/internal/lazy"

var providerUnconfigured = Rule{Name: ProviderUnconfigured, judge: judgeProviderUnconfigured, Asks: Staging}

// With no host, client-go falls back to plain HTTP on localhost. Any other port or scheme, as for a
// local test cluster, was configured by someone.
var unconfiguredText = lazy.Regexp(
	`http://localhost(:80|:8080)?/(api/v1\b|apis\b|api[?":]|version\b|openapi/)`,
	`invalid configuration: (\[?no configuration has been provided|default cluster has no server defined)`,
	`cannot create \w+ client: no client config`,
	`Kubernetes cluster unreachable: .*dial tcp (127\.0\.0\.1|\[::1\]):80(80)?: `,
)

func judgeProviderUnconfigured(m message, _ Set) (Verdict, bool) {
	// The kubernetes backend uses the same words, but no cluster change is behind them.
	candidate := m.ofKubernetes() || m.address == "" && !m.ofBackend()
	return Verdict{
		Rule: ProviderUnconfigured,
		Advice: "the provider has no cluster to talk to. " +
			"If this run changes the cluster that configures it, apply that first " +
			"(-target, or TFMEND_CLUSTER_CHANGE=stage or drain); " +
			"otherwise check the provider block and any KUBE_* variables",
	}, candidate && !m.relayed && unconfiguredText().MatchString(m.text)
}
