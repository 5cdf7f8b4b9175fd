package rules

import "testing"

func TestProviderWithoutACluster(t *testing.T) {
	const refused, empty = `": dial tcp 127.0.0.1:80: connect: connection refused`, "invalid configuration: no configuration has been provided"
	wantVerdict(t, ProviderUnconfigured, false,
		errorAt("kubernetes_secret.a", `Post "http://localhost/api/v1/namespaces/a/secrets`+refused),
		errorAt("", `Get "http://localhost/apis/apps/v1/deployments`+refused),
		errorAt("helm_release.a", `Kubernetes cluster unreachable: Get "http://localhost:8080/version`+refused),
		errorAt("helm_release.a", "Kubernetes cluster unreachable: "+empty),
		errorAt(`provider["example.com/acme/kubectl"]`, empty),
		errorAt("kubernetes_manifest.a", "No client\ncannot create discovery client: no client config"),
	)
	wantVerdict(t, Unknown, false,
		errorAt("kubernetes_secret.a", `Get "https://127.0.0.1:6443/api/v1/secrets": dial tcp 127.0.0.1:6443: connect: connection refused`),
		errorAt("grafana_folder.a", `Get "http://localhost/api/v1/folders`+refused),
		errorAt("", "Failed to initialize kubernetes configuration: "+empty),
		errorAt("", `Failed to get existing workspaces: Get "http://localhost/api/v1/secrets`+refused),
		errorAt("kubernetes_job.a", "local-exec provisioner error\n"+empty),
	)
}
