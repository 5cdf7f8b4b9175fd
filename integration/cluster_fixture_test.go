//go:build unix

package integration

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// clusterModule stands in for a cloud's cluster. A new site replaces it, and a
// new size updates it in place; either leaves its outputs unknown while planning.
const clusterModule = `
variable "site" {}
variable "size" {}

resource "terraform_data" "this" {
  input            = merge(var.site, { size = var.size })
  triggers_replace = var.site.host
}

output "access" { value = terraform_data.this.output }
`

// The key is awkward for a shell on purpose.
const (
	mainModule  = `module.cluster["it's $main"]`
	mainCluster = mainModule + ".terraform_data.this"
)

// clusterRoot has two instances of the module, of which only one ever changes.
const clusterRoot = `
variable "site" { default = "old" }
variable "size" { default = 1 }
variable "owner" {
  default   = "nobody"
  sensitive = true
}

module "cluster" {
  source   = "./cluster"
  for_each = { "it's $main" = var.site, other = "old" }
  site     = local.sites[each.value]
  size     = each.key == "other" ? 1 : var.size
}

locals {
  access = { main = ` + mainModule + `.access, other = module.cluster["other"].access }
}

data "local_sensitive_file" "token" {
  filename = local.access.main.token_file
}

provider "kubernetes" {
  host                   = local.access.main.host
  cluster_ca_certificate = local.access.main.ca
  token                  = data.local_sensitive_file.token.content
}
`

// helmThroughData knows the cluster only through a data source.
const helmThroughData = `
data "local_sensitive_file" "kubeconfig" {
  filename = local.access.main.kubeconfig
}

provider "helm" {
  kubernetes {
    host                   = yamldecode(data.local_sensitive_file.kubeconfig.content).clusters[0].cluster.server
    cluster_ca_certificate = base64decode(yamldecode(data.local_sensitive_file.kubeconfig.content).clusters[0].cluster.certificate-authority-data)
    token                  = data.local_sensitive_file.token.content
  }
}
`

// A move is a project whose cluster can go from one API server to the other.
type move struct {
	scenario
	old, new *harness.Cluster
}

// prepareMove starts both servers, and describes them in local.sites.
func prepareMove(t *testing.T, terraform stack.Program, more ...stack.Provider) move {
	p := harness.New(t, terraform)
	m := move{scenario{p, variant{terraform: terraform}, t}, p.Cluster(), p.SecondCluster()}
	p.Require(append(more, stack.Local, stack.Kubernetes)...)
	site := func(c *harness.Cluster) string {
		return fmt.Sprintf("{ host = %q, ca = %q, token_file = %q, kubeconfig = %q }", c.URL, c.CA, c.TokenFile(), c.Kubeconfig())
	}
	p.Write("sites.tf", fmt.Sprintf("locals {\nnamespace = %q\nsites = { old = %s, new = %s }\n}\n", m.old.Namespace, site(m.old), site(m.new)))
	return m
}

// newMove writes the project. With stack.Helm it has a release as well.
func newMove(t *testing.T, terraform stack.Program, workloads string, more ...stack.Provider) move {
	t.Parallel()
	m := prepareMove(t, terraform, more...)
	p := m.Project
	p.Write("cluster/main.tf", clusterModule)
	p.Write("main.tf", clusterRoot)
	p.Write("workloads.tf", workloads)
	if len(more) > 0 {
		p.WriteChart()
		p.Write("helm.tf", helmThroughData)
	}
	p.Terraform("get").WantCode(0)
	m.deploy()
	return m
}

// wantConfigMaps checks what each API server really holds.
func (m move) wantConfigMaps(onOld, onNew string) {
	m.t.Helper()
	wantEqual(m.t, "ConfigMaps on the old cluster", m.old.Names("configmaps"), strings.Fields(onOld))
	wantEqual(m.t, "ConfigMaps on the new cluster", m.new.Names("configmaps"), strings.Fields(onNew))
}

// wantCluster checks what the state holds of the cluster.
func (m move) wantCluster(at *harness.Cluster, size int) {
	m.t.Helper()
	stored := strings.Join(strings.Fields(string(m.State().Instances[mainCluster].Attributes["output"])), "")
	if !strings.Contains(stored, at.URL+`"`) || !strings.Contains(stored, fmt.Sprintf(`"size":"%d"`, size)) && !strings.Contains(stored, fmt.Sprintf(`"size":%d`, size)) {
		m.t.Errorf("want the cluster at %s with size %d, but the state has %s", at.URL, size, stored)
	}
}

// wantRefusal runs a command that must fail and leave the state as it was.
func (m move) wantRefusal(subcommand string, args ...string) harness.Result {
	m.t.Helper()
	before := m.State().Raw
	result := m.mend(subcommand, args...).WantCode(1)
	wantEqual(m.t, "the state", m.State().Raw, before)
	return result
}

// paste runs the commands that tfmend printed in a shell, with plain Terraform,
// and approves each.
func (m move) paste(from harness.Result, want int, dir string) {
	m.t.Helper()
	ran := 0
	for line := range strings.Lines(from.Messages()) {
		if command := strings.TrimSpace(strings.TrimPrefix(line, "tfmend: ")); strings.HasPrefix(command, "terraform ") {
			cmd := m.Command("sh", "-c", `PATH=$0:$PATH; echo yes | `+command, filepath.Dir(harness.Path(m.t, m.terraform)))
			cmd.Dir = m.Path(dir)
			m.Run(cmd).WantCode(0)
			ran++
		}
	}
	if ran != want {
		m.t.Fatalf("want %d commands\n%s", want, from)
	}
}

const dialsLocalhost = `Get "http://localhost/api/v1/namespaces/`
