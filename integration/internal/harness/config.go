//go:build unix

package harness

import (
	"fmt"
	"regexp"
	"strings"

	"tfmend/integration/internal/stack"
)

// HelmRelease deploys var.value with the chart that WriteChart supplies.
// Pass it through HelmSyntax for version 3 of the provider.
const HelmRelease = `
variable "value" {
  default = "old"
}

resource "helm_release" "app" {
  name      = "app"
  namespace = local.namespace
  chart     = "./chart"

  # Validation would download the server's schema, megabytes of it, each time.
  disable_openapi_validation = true

  set {
    name  = "value"
    value = var.value
  }
}
`

// HelmSyntax rewrites configuration for a version of the Helm provider, whose
// third made attributes of the blocks "kubernetes" and "set".
func HelmSyntax(helm stack.Provider, config string) string {
	if strings.HasPrefix(helm.Version, "2.") {
		return config
	}
	config = strings.ReplaceAll(config, "kubernetes {", "kubernetes = {")
	return setBlock.ReplaceAllString(config, "  set = [{$1\n  }]")
}

var setBlock = regexp.MustCompile(`(?s)  set \{(.*?)\n  \}`)

// StuckPod times out, because no kubelet ever starts it.
const StuckPod = `
resource "kubernetes_pod" "stuck" {
  metadata {
    name      = "stuck"
    namespace = local.namespace
  }
  spec {
    container {
      name  = "main"
      image = "none"
    }
  }
  timeouts {
    create = "1s"
  }
}
`

// Connect writes providers.tf, which points the kubernetes, helm and kubectl providers
// among those given at a cluster and defines local.namespace. The token comes
// from data.local_sensitive_file.token.
func (p *Project) Connect(c *Cluster, providers ...stack.Provider) {
	p.t.Helper()
	p.Require(stack.Local)
	p.Require(providers...)

	config := fmt.Sprintf(`locals {
  namespace = %q
}

data "local_sensitive_file" "token" {
  filename = %q
}
`, c.Namespace, c.TokenFile())
	access := fmt.Sprintf(`host = %q
cluster_ca_certificate = %q
token = data.local_sensitive_file.token.content
`, c.URL, c.CA)

	for _, provider := range providers {
		switch provider.Type {
		case "kubernetes":
			config += "\nprovider \"kubernetes\" {\n" + access + "}\n"
		case "kubectl":
			config += "\nprovider \"kubectl\" {\nload_config_file = false\n" + access + "}\n"
		case "helm":
			config += "\nprovider \"helm\" {\n" + HelmSyntax(provider, "kubernetes {\n") + access + "}\n}\n"
			p.WriteChart()
		}
	}
	p.Write("providers.tf", config)
}

// WriteChart puts a chart in ./chart. It deploys one ConfigMap, named after the
// release, whose key "value" is the chart's value of that name.
func (p *Project) WriteChart() {
	p.t.Helper()
	p.Write("chart/Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n")
	p.Write("chart/templates/configmap.yaml", `apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  value: {{ .Values.value | quote }}
`)
}

// RemoteState writes backend.tf for the kubernetes backend, behind a gateway of
// its own so that its token expires apart from the providers'. Call Init next.
func (p *Project) RemoteState() *Cluster {
	p.t.Helper()
	backend := p.Cluster()
	p.Backend = &backend.Interceptor
	p.Write("backend.tf", fmt.Sprintf(`terraform {
  backend "kubernetes" {
    secret_suffix = "state"
    namespace     = %q
    config_path   = %q
  }
}
`, backend.Namespace, backend.Kubeconfig()))
	return backend
}
