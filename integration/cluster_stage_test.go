//go:build unix

package integration

import (
	"strings"
	"testing"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func TestClusterChangeIsExplainedThenStaged(t *testing.T) {
	m := newMove(t, stack.Terraform, harness.HelmRelease+configMap("settings", "var.value", ""), stack.Helm)
	m.Terraform("plan", "-var=size=2").WantCode(1).WantOutput(dialsLocalhost, "Kubernetes cluster unreachable")

	m.wantRefusal("apply", "-auto-approve", "-var=size=2").WantApplies(1).
		WantMessage("helm_release.app", "kubernetes_config_map.settings", mainCluster+" (to be updated in place)", "TFMEND_CLUSTER_CHANGE")

	m.Setenv("TFMEND_CLUSTER_CHANGE", "stage")
	m.json = true
	m.mend("apply", "-auto-approve", "-var=site=new", "-var=value=moved").WantCode(0).WantApplies(3).
		WantMessage(mainCluster+" (to be replaced)").WantHidden(m.old.Token(), m.new.Token())
	m.wantCluster(m.new, 1)
	m.wantConfigMaps("app settings", "app settings")
	wantEqual(t, "the release's value", m.new.HelmValue(), "moved")
	wantEqual(t, "the ConfigMap's value", m.new.Value("settings"), "moved")
}

// The trigger and -replace must each replace once, though the run is split.
func TestClusterStagesKeepTheUsersFlagsAndTriggers(t *testing.T) {
	m := newMove(t, stack.OldestTerraform, `variable "value" { default = "old" }`+configMap("settings", "var.value", ""))
	m.Write("cluster/hook.tf", `
resource "terraform_data" "hook" {
  lifecycle { replace_triggered_by = [terraform_data.this] }
}
resource "terraform_data" "id_hook" {
  lifecycle { replace_triggered_by = [terraform_data.this.id] }
}
`)
	m.deploy()
	id := func(address string) string { return string(m.State().Instances[address].Attributes["id"]) }
	hook, idHook, uid := id(mainModule+".terraform_data.hook"), id(mainModule+".terraform_data.id_hook"), m.old.Get("configmaps", "settings").Metadata.UID

	m.Setenv("TFMEND_CLUSTER_CHANGE", "stage")
	m.Setenv("TFMEND_SKIP", "provider-unconfigured")
	m.wantRefusal("apply", "-auto-approve", "-var=size=2").WantOutput(dialsLocalhost).WantSilence().WantApplies(1)
	m.Unsetenv("TFMEND_SKIP")

	m.mend("apply", "-auto-approve", "-var=size=2", "-replace=kubernetes_config_map.settings").WantCode(0).WantApplies(3)
	m.wantCluster(m.old, 2)
	wantEqual(t, "the hook was replaced", id(mainModule+".terraform_data.hook") != hook, true)
	wantEqual(t, "the hook on an unchanged attribute", id(mainModule+".terraform_data.id_hook"), idHook)
	wantEqual(t, "the ConfigMap was replaced", m.old.Get("configmaps", "settings").Metadata.UID != uid, true)

	// A second replacement of the cluster would fail as the first attempt did.
	cluster := id(mainCluster)
	m.mend("apply", "-auto-approve", "-var=size=2", "-var=value=new", "-replace="+mainCluster, "-target=kubernetes_config_map.settings").WantCode(0)
	wantEqual(t, "the cluster was replaced", id(mainCluster) != cluster, true)
	wantEqual(t, "the hook outside -target", id(mainModule+".terraform_data.id_hook"), idHook)
	wantEqual(t, "the ConfigMap's value", m.old.Value("settings"), "new")
}

func TestClusterCommandsWorkAsPrinted(t *testing.T) {
	const secret = "correct horse"
	m := newMove(t, stack.NewestTerraform, configMap("settings", "var.owner", ""))
	m.Write("new site.tfvars", `site = "new"`)
	m.Setenv("TFMEND_CLUSTER_CHANGE", "drain")
	m.old.Expire()

	plan := m.TfmendCommand("-chdir=project", "plan", "-out=saved", "-input=false", "-var-file=new site.tfvars", "-var", "size=3", "-var", "owner="+secret)
	plan.Dir = m.Path("..")
	explained := m.Run(plan).WantCode(1).WantApplies(0).WantMessage("TF_VAR_owner")
	wantEqual(t, "the secret was printed", strings.Contains(explained.Stdout+explained.Stderr, secret), false)
	m.wantConfigMaps("settings", "")

	m.Setenv("TF_VAR_owner", secret)
	m.paste(explained, 4, "..")
	m.wantCluster(m.new, 3)
	m.wantConfigMaps("", "settings")
	wantEqual(t, "the ConfigMap's value", m.new.Value("settings"), secret)

	// Without the variables the cluster is about to change back, which destroy
	// trips over too. It is never staged.
	m.new.Expire()
	m.paste(m.wantRefusal("destroy", "-auto-approve").WantOutput(dialsLocalhost).WantApplies(1).WantMessage(mainCluster), 2, ".")
	m.wantConfigMaps("", "")
	wantEqual(t, "what the state holds", m.State().Addresses(), nil)
}

func TestClusterIsNotBlamedForOtherCauses(t *testing.T) {
	m := newMove(t, stack.Terraform, configMap("settings", `"a"`, ""))
	m.Setenv("TFMEND_CLUSTER_CHANGE", "drain")

	m.Setenv("KUBE_USER", "someone-private")
	m.Terraform("plan").WantCode(1).WantOutput(dialsLocalhost)
	for _, command := range [][]string{{"apply", "-auto-approve"}, {"refresh", "-var=site=new"}} {
		m.wantRefusal(command[0], command[1:]...).WantHidden("someone-private").
			WantMessage("no cluster change is behind this", "Set in the environment: KUBE_USER")
	}
	m.Unsetenv("KUBE_USER")

	// Here the error comes while a saved plan is applied.
	m.Remove("terraform.tfstate")
	m.Write("main.tf", "")
	m.savePlan()
	m.json = true
	m.mend("apply", "saved").WantCode(1).WantApplies(1).WantOutput("http://localhost/api").
		WantMessage("kubernetes_config_map.settings", "no provider block for kubernetes")
	m.wantConfigMaps("settings", "")
}
