package rules

import "testing"

func TestReadyWaitsForWhatTheCreateWould(t *testing.T) {
	const (
		balanced = `"status":[{"load_balancer":[{"ingress":[{"hostname":"a"}]}]}]`
		pending  = `"status":[{"load_balancer":[{"ingress":[]}]}]`
		token    = `"type":"kubernetes.io/service-account-token"`
	)
	for _, c := range []struct {
		name, attributes string
		want             bool
	}{
		{"aws_eks_cluster", `"status":"CREATING"`, false},
		{"aws_eks_cluster", `"status":"ACTIVE"`, true},
		{"kubernetes_persistent_volume_claim", `"wait_until_bound":true,"spec":[{"volume_name":""}]`, false},
		{"kubernetes_persistent_volume_claim", `"wait_until_bound":true,"spec":[{"volume_name":"a"}]`, true},
		{"kubernetes_persistent_volume_claim", `"wait_until_bound":false,"spec":[{"volume_name":""}]`, true},
		{"kubernetes_ingress_v1", `"wait_for_load_balancer":true,` + pending, false},
		{"kubernetes_ingress_v1", `"wait_for_load_balancer":true,` + balanced, true},
		{"kubernetes_ingress_v1", `"wait_for_load_balancer":null,` + pending, true},
		{"kubernetes_service", `"wait_for_load_balancer":true,"spec":[{"type":"LoadBalancer"}],` + pending, false},
		{"kubernetes_service", `"wait_for_load_balancer":true,"spec":[{"type":"LoadBalancer"}],` + balanced, true},
		{"kubernetes_service", `"wait_for_load_balancer":true,"spec":[{"type":"ClusterIP"}],` + pending, true},
		{"kubernetes_secret", token + `,"wait_for_service_account_token":true,"data":{}`, false},
		{"kubernetes_secret", token + `,"wait_for_service_account_token":true,"data":{"token":"a"}`, true},
		{"kubernetes_secret", token + `,"wait_for_service_account_token":false,"data":{}`, true},
		{"kubernetes_secret", `"type":"Opaque","wait_for_service_account_token":true,"data":{}`, true},
	} {
		if got := TypeOf(c.name).Ready("{" + c.attributes + "}"); got != c.want {
			t.Errorf("%s with %s: ready is %t, want %t", c.name, c.attributes, got, c.want)
		}
	}
}
