//go:build unix && faults

package retry

import (
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/stack"
)

func TestClusterGoesWithItsNodesOnceMovesAreRecorded(t *testing.T) {
	m := fixture.NewMove(t, stack.Terraform, fixture.ConfigMap("settings", `"a"`, "")+`resource "terraform_data" "counted" {}`)
	// As EKS does, the cluster refuses to go while it has nodes.
	m.Write("cluster/main.tf", strings.Replace(fixture.ClusterModule, "}\n\noutput", `  provisioner "local-exec" {
    when    = destroy
    command = "! test -e nodes-${self.id}"
  }
}
resource "terraform_data" "nodes" {
  triggers_replace = terraform_data.this.id
  provisioner "local-exec" { command = "touch nodes-${self.triggers_replace}" }
  provisioner "local-exec" {
    when    = destroy
    command = "rm nodes-${self.triggers_replace}"
  }
}
output`, 1))
	m.Deploy()
	m.Setenv("TFMEND_CLUSTER_CHANGE", "drain")

	m.Write("workloads.tf", fixture.ConfigMap("settings", `"a"`, "")+`resource "terraform_data" "counted" { count = 1 }`)
	m.Paste(m.WantRefusal("apply", "-auto-approve", "-var=site=new").WantMessage("moves are pending"), 1, ".")

	m.Mend("apply", "-auto-approve", "-var=site=new").WantCode(0).WantMessage("terraform_data.nodes (to be replaced)")
	m.WantConfigMaps("", "settings")
}

// Read again before the drain, the data source would name the new server.
func TestClusterIsDrainedThoughItsLookupFollowsAVariable(t *testing.T) {
	t.Parallel()
	m := fixture.PrepareMove(t, stack.Terraform)
	m.Write("old.yaml", m.Read(m.Old.Kubeconfig()))
	m.Write("new.yaml", m.Read(m.New.Kubeconfig()))
	m.Write("main.tf", `
variable "site" { default = "old" }
resource "terraform_data" "cluster" {
  input            = "."
  triggers_replace = var.site
}
data "local_sensitive_file" "access" { filename = "${terraform_data.cluster.output}/${var.site}.yaml" }
locals { access = yamldecode(data.local_sensitive_file.access.content) }
provider "kubernetes" {
  host                   = local.access.clusters[0].cluster.server
  cluster_ca_certificate = base64decode(local.access.clusters[0].cluster.certificate-authority-data)
  token                  = local.access.users[0].user.token
}
`+fixture.ConfigMap("settings", `"a"`, ""))
	m.Deploy()

	m.Setenv("TFMEND_CLUSTER_CHANGE", "drain")
	m.Mend("apply", "-auto-approve", "-var=site=new").WantCode(0)
	m.WantConfigMaps("", "settings")
}
