//go:build unix && faults

package retry

import (
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/stack"
)

// The trigger and -replace must each replace once, though the run is split.
func TestClusterStagesKeepTheUsersFlagsAndTriggers(t *testing.T) {
	m := fixture.NewMove(t, stack.OldestTerraform, `variable "value" { default = "old" }`+fixture.ConfigMap("settings", "var.value", ""))
	m.Write("cluster/hook.tf", `
resource "terraform_data" "hook" {
  lifecycle { replace_triggered_by = [terraform_data.this] }
}
resource "terraform_data" "id_hook" {
  lifecycle { replace_triggered_by = [terraform_data.this.id] }
}
`)
	m.Deploy()
	id := func(address string) string { return string(m.State().Instances[address].Attributes["id"]) }
	hook, idHook, uid := id(fixture.MainModule+".terraform_data.hook"), id(fixture.MainModule+".terraform_data.id_hook"), m.Old.Get("configmaps", "settings").Metadata.UID

	m.Setenv("TFMEND_CLUSTER_CHANGE", "stage")
	m.Setenv("TFMEND_SKIP", "provider-unconfigured")
	m.WantRefusal("apply", "-auto-approve", "-var=size=2").WantOutput(dialsLocalhost).WantSilence().WantApplies(1)
	m.Unsetenv("TFMEND_SKIP")

	m.Mend("apply", "-auto-approve", "-var=size=2", "-replace=kubernetes_config_map.settings").WantCode(0).WantApplies(3)
	m.WantCluster(m.Old, 2)
	fixture.WantEqual(t, "the hook was replaced", id(fixture.MainModule+".terraform_data.hook") != hook, true)
	fixture.WantEqual(t, "the hook on an unchanged attribute", id(fixture.MainModule+".terraform_data.id_hook"), idHook)
	fixture.WantEqual(t, "the ConfigMap was replaced", m.Old.Get("configmaps", "settings").Metadata.UID != uid, true)

	// A second replacement of the cluster would fail as the first attempt did.
	cluster := id(fixture.MainCluster)
	m.Mend("apply", "-auto-approve", "-var=size=2", "-var=value=new", "-replace="+fixture.MainCluster, "-target=kubernetes_config_map.settings").WantCode(0)
	fixture.WantEqual(t, "the cluster was replaced", id(fixture.MainCluster) != cluster, true)
	fixture.WantEqual(t, "the hook outside -target", id(fixture.MainModule+".terraform_data.id_hook"), idHook)
	fixture.WantEqual(t, "the ConfigMap's value", m.Old.Value("settings"), "new")
}

func TestClusterCommandsWorkAsPrinted(t *testing.T) {
	const secret = "correct horse"
	m := fixture.NewMove(t, stack.NewestTerraform, fixture.ConfigMap("settings", "var.owner", ""))
	m.Write("new site.tfvars", `site = "new"`)
	m.Setenv("TFMEND_CLUSTER_CHANGE", "drain")
	m.Old.Expire()

	plan := m.TfmendCommand("-chdir=project", "plan", "-out=saved", "-input=false", "-var-file=new site.tfvars", "-var", "size=3", "-var", "owner="+secret)
	plan.Dir = m.Path("..")
	explained := m.Run(plan).WantCode(1).WantApplies(0).WantMessage("TF_VAR_owner")
	fixture.WantEqual(t, "the secret was printed", strings.Contains(explained.Stdout+explained.Stderr, secret), false)
	m.WantConfigMaps("settings", "")

	m.Setenv("TF_VAR_owner", secret)
	m.Paste(explained, 4, "..")
	m.WantCluster(m.New, 3)
	m.WantConfigMaps("", "settings")
	fixture.WantEqual(t, "the ConfigMap's value", m.New.Value("settings"), secret)

	// Without the variables the cluster is about to change back, which destroy
	// trips over too. It is never staged.
	m.New.Expire()
	m.Paste(m.WantRefusal("destroy", "-auto-approve").WantOutput(dialsLocalhost).WantApplies(1).WantMessage(fixture.MainCluster), 2, ".")
	m.WantConfigMaps("", "")
	fixture.WantEqual(t, "what the state holds", m.State().Addresses(), nil)
}
