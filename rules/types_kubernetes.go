package rules

import "github.com/tidwall/gjson"

// kubernetesTypes is the Kubernetes part of the table of resource types. A
// stateful set is absent because its volumes can be set to go with it, and a job
// because making it runs it.
func kubernetesTypes() map[string]Type {
	keep, replace := Type{Keep: true}, Type{HoldsNoData: true}
	return map[string]Type{
		"kubernetes_config_map":              keep,
		"kubernetes_secret":                  keep,
		"kubernetes_role_binding":            keep,
		"kubernetes_persistent_volume_claim": {Keep: true, Ready: claimIsReady},
		"kubernetes_pod":                     replace,
		"kubernetes_deployment":              replace,
		"kubernetes_daemonset":               replace,
		"kubernetes_daemon_set":              replace,
		"kubernetes_replication_controller":  replace,
		"kubernetes_cron_job":                replace,
	}
}

// claimIsReady goes by the volume's name, which the claim gets when it is bound.
func claimIsReady(attributes string) bool {
	return !gjson.Get(attributes, "wait_until_bound").Bool() || gjson.Get(attributes, "spec.0.volume_name").Str != ""
}
