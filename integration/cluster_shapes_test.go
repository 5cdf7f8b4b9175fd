//go:build unix

package integration

import (
	"strings"
	"testing"

	"tfmend/integration/internal/stack"
)

func TestClusterGoesWithItsNodesOnceMovesAreRecorded(t *testing.T) {
	m := newMove(t, stack.Terraform, configMap("settings", `"a"`, "")+`resource "terraform_data" "counted" {}`)
	// As EKS does, the cluster refuses to go while it has nodes.
	m.Write("cluster/main.tf", strings.Replace(clusterModule, "}\n\noutput", `  provisioner "local-exec" {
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
	m.deploy()
	m.Setenv("TFMEND_CLUSTER_CHANGE", "drain")

	m.Write("workloads.tf", configMap("settings", `"a"`, "")+`resource "terraform_data" "counted" { count = 1 }`)
	m.paste(m.wantRefusal("apply", "-auto-approve", "-var=site=new").WantMessage("moves are pending"), 1, ".")

	m.mend("apply", "-auto-approve", "-var=site=new").WantCode(0).WantMessage("terraform_data.nodes (to be replaced)")
	m.wantConfigMaps("", "settings")
}

func TestClusterIsNotDrainedOnAGuess(t *testing.T) {
	m := newMove(t, stack.Terraform, configMap("settings", `"a"`, ""))
	m.Setenv("TFMEND_CLUSTER_CHANGE", "drain")

	// The same server will be there afterwards.
	m.wantRefusal("apply", "-auto-approve", "-replace="+mainCluster).WantApplies(1).WantMessage("cannot tell")

	// One cluster is deleted and another created, under another address.
	m.Write("cluster/main.tf", strings.ReplaceAll(clusterModule, "this", "green"))
	m.wantRefusal("apply", "-auto-approve", "-var=site=new").WantApplies(1).WantMessage("cannot tell", "terraform_data.green")
	m.wantConfigMaps("settings", "")
}

// Read again before the drain, the data source would name the new server.
func TestClusterIsDrainedThoughItsLookupFollowsAVariable(t *testing.T) {
	t.Parallel()
	m := prepareMove(t, stack.Terraform)
	m.Write("old.yaml", m.Read(m.old.Kubeconfig()))
	m.Write("new.yaml", m.Read(m.new.Kubeconfig()))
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
`+configMap("settings", `"a"`, ""))
	m.deploy()

	m.Setenv("TFMEND_CLUSTER_CHANGE", "drain")
	m.mend("apply", "-auto-approve", "-var=site=new").WantCode(0)
	m.wantConfigMaps("", "settings")
}
