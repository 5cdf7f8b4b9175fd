//go:build unix && faults

package sweeps

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func TestTypesOfKubernetes(t *testing.T) {
	var samples []typeSample
	for _, name := range slices.Sorted(maps.Keys(kubernetesSamples)) {
		s := kubernetesSamples[name]
		metadata := "metadata {\n name = local.name\n namespace = local.namespace\n}\n"
		if !strings.Contains(s.collection, "/NAMESPACE/") {
			metadata = "metadata { name = local.name }\n"
		}
		samples = append(samples, typeSample{name: name, body: metadata + s.body, stalls: s.ready != ""})
	}
	open := func(experiments []*experiment) laboratory { return kubernetesLaboratory(t, experiments) }
	wantTableAgrees(t, measure(t, chosen(samples), open))
}

// kubernetesLaboratory tells the experiments apart by their objects' names.
func kubernetesLaboratory(t *testing.T, experiments []*experiment) laboratory {
	// A newer Terraform stores a null identity for a tainted object, and then refuses to plan.
	p := harness.New(t, stack.OldestTerraform)
	k := p.Cluster()
	p.Connect(k, stack.Kubernetes)
	path := func(e *experiment) string {
		return strings.Replace(kubernetesSamples[e.name].collection, "NAMESPACE", k.Namespace, 1) + "/" + e.id
	}
	for _, e := range experiments {
		refused := func(r stack.Request) bool { return r.Object() == path(e) && e.refuses(r.Method != http.MethodGet) }
		k.Fail(refused, http.StatusUnauthorized)
		if ready := kubernetesSamples[e.name].ready; ready != "" && !e.stalled {
			// This stands in for the controllers. The server takes a status apart from the rest.
			k.After(stack.On(http.MethodPost, e.id), func() {
				for _, part := range []string{path(e), path(e) + "/status"} {
					if err := k.Server.Do(http.MethodPatch, part, json.RawMessage(ready), nil); err != nil {
						t.Error(err)
					}
				}
			})
		}
	}
	return laboratory{
		Project:  p,
		preamble: func(*experiment) string { return `locals { namespace = "` + k.Namespace + `" }` },
		holdings: func(e *experiment) map[string]string {
			var object json.RawMessage
			if err := k.Server.Do(http.MethodGet, path(e), nil, &object); err != nil {
				t.Fatal(err)
			}
			// The record of who wrote which field is ordered by the second.
			managed := gjson.GetBytes(object, "metadata.managedFields").Raw
			return map[string]string{"object": strings.Replace(string(object), managed, "null", 1)}
		},
		mask: func(e *experiment, text string) string { return strings.ReplaceAll(k.Mask(text), e.id, "NAME") },
	}
}

// A kubernetesSample is a typeSample without its metadata.
type kubernetesSample struct {
	collection string
	body       string
	ready      string // the patch by which a controller would make the object ready
}

const (
	inCore       = "/api/v1/namespaces/NAMESPACE/"
	inApps       = "/apis/apps/v1/namespaces/NAMESPACE/"
	inBatch      = "/apis/batch/v1/namespaces/NAMESPACE/"
	inNetworking = "/apis/networking.k8s.io/v1/namespaces/NAMESPACE/"
	inRBAC       = "/apis/rbac.authorization.k8s.io/v1/"

	sampleTimeout = `
timeouts { create = "20s" }`
	samplePod = `
spec {
  container {
    name  = "main"
    image = "none"
  }
}`
	sampleWorkload = `
selector { match_labels = { app = "a" } }
template {
  metadata { labels = { app = "a" } }` + samplePod + `
}`
	sampleJob = `
spec {
  template {
    metadata {}
    spec {
      restart_policy = "Never"
      container {
        name  = "main"
        image = "none"
      }
    }
  }
}`
	sampleRule = `
rule {
  api_groups = [""]
  resources  = ["pods"]
  verbs      = ["get"]
}`
	sampleBinding = `
role_ref {
  api_group = "rbac.authorization.k8s.io"
  kind      = "ClusterRole"
  name      = "view"
}
subject {
  kind = "User"
  name = "ann"
}`
	rolledOut = `{"status": {"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1}}`
	balanced  = `{"status": {"loadBalancer": {"ingress": [{"hostname": "app.example.com"}]}}}`
)

var kubernetesSamples = map[string]kubernetesSample{
	"kubernetes_namespace_v1":            {collection: "/api/v1/namespaces"},
	"kubernetes_config_map_v1":           {collection: inCore + "configmaps", body: `data = { a = "b" }`},
	"kubernetes_service_account_v1":      {collection: inCore + "serviceaccounts"},
	"kubernetes_role_v1":                 {collection: inRBAC + "namespaces/NAMESPACE/roles", body: sampleRule},
	"kubernetes_role_binding_v1":         {collection: inRBAC + "namespaces/NAMESPACE/rolebindings", body: sampleBinding},
	"kubernetes_cluster_role_v1":         {collection: inRBAC + "clusterroles", body: sampleRule},
	"kubernetes_cluster_role_binding_v1": {collection: inRBAC + "clusterrolebindings", body: sampleBinding},
	"kubernetes_storage_class_v1":        {collection: "/apis/storage.k8s.io/v1/storageclasses", body: `storage_provisioner = "example.com/disk"`},
	"kubernetes_network_policy_v1": {collection: inNetworking + "networkpolicies", body: `
spec {
  pod_selector {}
  policy_types = ["Ingress"]
}`},
	"kubernetes_cron_job_v1": {collection: inBatch + "cronjobs", body: `
spec {
  schedule = "0 0 * * *"
  job_template {
    metadata {}` + sampleJob + `
  }
}`},
	"kubernetes_secret_v1": {collection: inCore + "secrets", body: `data = { a = "b" }`},
	"kubernetes_persistent_volume_claim_v1": {
		collection: inCore + "persistentvolumeclaims",
		ready:      `{"spec": {"volumeName": "disk"}, "status": {"phase": "Bound"}}`,
		body: `
spec {
  access_modes = ["ReadWriteOnce"]
  resources { requests = { storage = "1Gi" } }
}` + sampleTimeout,
	},
	"kubernetes_service_v1": {collection: inCore + "services", ready: balanced, body: `
spec {
  type = "LoadBalancer"
  port { port = 80 }
}` + sampleTimeout},
	"kubernetes_ingress_v1": {collection: inNetworking + "ingresses", ready: balanced, body: `
wait_for_load_balancer = true
spec {
  default_backend {
    service {
      name = "app"
      port { number = 80 }
    }
  }
}` + sampleTimeout},
	"kubernetes_pod_v1":        {collection: inCore + "pods", ready: `{"status": {"phase": "Running"}}`, body: samplePod + sampleTimeout},
	"kubernetes_deployment_v1": {collection: inApps + "deployments", ready: rolledOut, body: "spec {" + sampleWorkload + "\n}" + sampleTimeout},
	"kubernetes_stateful_set_v1": {
		collection: inApps + "statefulsets", ready: rolledOut,
		body: "spec {\nservice_name = \"a\"\nreplicas = 1" + sampleWorkload + "\n}" + sampleTimeout,
	},
	"kubernetes_job_v1": {
		collection: inBatch + "jobs", body: sampleJob + sampleTimeout,
		ready: `{"status": {"startTime": "2020-01-01T00:00:00Z", "completionTime": "2020-01-01T00:00:01Z", "succeeded": 1,
			"conditions": [{"type": "SuccessCriteriaMet", "status": "True"}, {"type": "Complete", "status": "True"}]}}`,
	},
}
