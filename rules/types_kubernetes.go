package rules

import "github.com/tidwall/gjson"

// kubernetesTypes is the Kubernetes part of the table of resource types.
// TestTypesOfKubernetes in integration/ measures which are safe to keep.
//
// Workloads are not kept, because their creates wait for a roll-out that their
// attributes do not show. A stateful set is not replaced either, because its
// volumes can be set to go with it, and nor is a job, because making it runs it.
func kubernetesTypes() map[string]Type {
	keep, replace := Type{Keep: true}, Type{HoldsNoData: true}
	return map[string]Type{
		"kubernetes_cluster_role":            keep,
		"kubernetes_cluster_role_binding":    keep,
		"kubernetes_config_map":              {Keep: true, OneWrite: true},
		"kubernetes_cron_job":                {Keep: true, HoldsNoData: true},
		"kubernetes_ingress":                 {Keep: true, Ready: ingressIsReady},
		"kubernetes_namespace":               keep,
		"kubernetes_network_policy":          keep,
		"kubernetes_persistent_volume_claim": {Keep: true, Ready: claimIsReady},
		"kubernetes_role":                    keep,
		"kubernetes_role_binding":            {Keep: true, OneWrite: true},
		"kubernetes_secret":                  {Keep: true, Ready: secretIsReady, OneWrite: true},
		"kubernetes_service":                 {Keep: true, Ready: serviceIsReady},
		"kubernetes_service_account":         keep,
		"kubernetes_storage_class":           keep,

		"kubernetes_daemon_set":             replace,
		"kubernetes_daemonset":              replace,
		"kubernetes_deployment":             replace,
		"kubernetes_pod":                    {HoldsNoData: true, RunsOnce: podRunsOnce},
		"kubernetes_replication_controller": replace,
	}
}

func podRunsOnce(attributes string) bool {
	return gjson.Get(attributes, "spec.0.restart_policy").Str != "Always"
}

// claimIsReady tells that a claim is bound by its volume's name, which it gets only then.
func claimIsReady(attributes string) bool {
	return !gjson.Get(attributes, "wait_until_bound").Bool() || gjson.Get(attributes, "spec.0.volume_name").Str != ""
}

// ingressIsReady reports whether there is a load balancer, if the create waits for one.
func ingressIsReady(attributes string) bool {
	return !gjson.Get(attributes, "wait_for_load_balancer").Bool() ||
		gjson.Get(attributes, "status.0.load_balancer.0.ingress.0").Exists()
}

// serviceIsReady is ingressIsReady for the one type of service that gets a load balancer.
func serviceIsReady(attributes string) bool {
	return gjson.Get(attributes, "spec.0.type").Str != "LoadBalancer" || ingressIsReady(attributes)
}

// secretIsReady reports whether a service account's secret has been given its token.
func secretIsReady(attributes string) bool {
	return gjson.Get(attributes, "type").Str != "kubernetes.io/service-account-token" ||
		!gjson.Get(attributes, "wait_for_service_account_token").Bool() ||
		gjson.Get(attributes, "data.token").Exists()
}
