//go:build unix

package retry

import (
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/stack"
)

// otherCluster is a ConfigMap on the second cluster of the same state.
var otherCluster = `
provider "kubernetes" {
  alias       = "other"
  config_path = local.access.other.kubeconfig
}
` + fixture.ConfigMap("bystander", `"stays"`, "provider = kubernetes.other")

func TestClusterIsDrainedBeforeItIsReplaced(t *testing.T) {
	// The release waits for the ConfigMap, so Helm never gets as far as failing.
	m := fixture.NewMove(t, stack.Terraform, helmReleaseAfter("kubernetes_config_map.settings")+fixture.ConfigMap("settings", "var.value", "")+otherCluster, stack.Helm)
	other := m.Old.Get("configmaps", "bystander").Metadata
	m.Setenv("TFMEND_CLUSTER_CHANGE", "drain")
	m.Old.Expire()

	m.JSON = true
	result := m.Mend("apply", "-auto-approve", "-var=site=new").WantCode(0).
		WantMessage("applying in 4 stages", `helm_release.app: the release "app"`).WantHidden(m.Old.Token(), m.New.Token())
	m.WantConfigMaps("bystander", "app settings")
	fixture.WantEqual(t, "Helm's records on the old cluster", m.Old.Names("secrets"), nil)
	fixture.WantEqual(t, "the other cluster's ConfigMap", m.Old.Get("configmaps", "bystander").Metadata, other)
	m.WantCluster(m.New, 1)
	fixture.WantEqual(t, "the state has the release", m.State().Instances["helm_release.app"].Attributes != nil, true)
	var total string
	for _, event := range result.Events() {
		if event.Type == "change_summary" {
			total = event.Message
		}
	}
	fixture.WantEqual(t, "the closing count", total, "Apply complete! Resources: 3 added, 0 changed, 3 destroyed.")
}

func TestClusterDrainDeletesNothingUnlessItIsSafe(t *testing.T) {
	const database = `
resource "terraform_data" "database" {
  input = kubernetes_config_map.settings.id
}
`
	m := fixture.NewMove(t, stack.Terraform, fixture.ConfigMap("settings", `"a"`, "")+database)
	m.Setenv("TFMEND_CLUSTER_CHANGE", "drain")
	replace := []string{"-auto-approve", "-var=site=new"}

	m.WantRefusal("apply", replace...).WantApplies(1).WantMessage("would also destroy terraform_data.database")
	m.WantRefusal("apply", append(replace, "-target=kubernetes_config_map.settings")...).WantApplies(1).WantMessage("with -target")

	m.Write("cluster/override.tf", "resource \"terraform_data\" \"this\" {\n  lifecycle { prevent_destroy = true }\n}\n")
	m.WantRefusal("apply", replace...).WantApplies(1).WantOutput("prevent_destroy")
	m.Remove("cluster/override.tf")

	m.Write("workloads.tf", fixture.ConfigMap("settings", `"b"`, "lifecycle { prevent_destroy = true }")+database)
	m.JSON = true
	m.WantRefusal("apply", replace...).WantApplies(1).WantMessage("cannot drain", "kubernetes_config_map.settings", "prevent_destroy")

	m.Mend("apply", "-auto-approve", "-var=size=2").WantCode(0).WantMessage("applying in 2 stages")
	m.WantCluster(m.Old, 2)
	m.WantConfigMaps("settings", "")
	fixture.WantEqual(t, "the ConfigMap's value", m.Old.Value("settings"), "b")
	fixture.WantEqual(t, "deletions", m.Old.Requests(stack.Call("DELETE", "")), nil)
}
