package rules

var providerUnconfigured = Rule{
	Name: ProviderUnconfigured, Asks: Staging,
	match: func(m message) bool {
		// The kubernetes backend uses the same words, but no cluster change is behind them.
		return (TalksToKubernetes(m.provider()) || m.address == "" && !m.ofBackend()) && hasNoCluster(m)
	},
	advice: advise("the provider has no cluster to talk to. " +
		"If this run changes the cluster that configures it, apply that first " +
		"(-target, or TFMEND_CLUSTER_CHANGE=stage or drain); " +
		"otherwise check the provider block and any KUBE_* variables"),
}

// With no host, client-go falls back to plain HTTP on localhost. Any other port or scheme, as for a
// local test cluster, was configured by someone.
var hasNoCluster = contains(
	`http://localhost(:80|:8080)?/(api/v1\b|apis\b|api[?":]|version\b|openapi/)`,
	`invalid configuration: (\[?no configuration has been provided|default cluster has no server defined)`,
	`cannot create \w+ client: no client config`,
	`Kubernetes cluster unreachable: .*dial tcp (127\.0\.0\.1|\[::1\]):80(80)?: `,
)
