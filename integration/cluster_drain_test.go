//go:build unix

package integration

import (
	"strings"
	"syscall"
	"testing"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// otherCluster is a ConfigMap on the second cluster of the same state.
var otherCluster = `
provider "kubernetes" {
  alias       = "other"
  config_path = local.access.other.kubeconfig
}
` + configMap("bystander", `"stays"`, "provider = kubernetes.other")

func TestClusterIsDrainedBeforeItIsReplaced(t *testing.T) {
	// The release waits for the ConfigMap, so Helm never gets as far as failing.
	m := newMove(t, stack.Terraform, helmReleaseAfter("kubernetes_config_map.settings")+configMap("settings", "var.value", "")+otherCluster, stack.Helm)
	other := m.old.Get("configmaps", "bystander").Metadata
	m.Setenv("TFMEND_CLUSTER_CHANGE", "drain")
	m.old.Expire()

	m.json = true
	result := m.mend("apply", "-auto-approve", "-var=site=new").WantCode(0).
		WantMessage("applying in 4 stages", `helm_release.app: the release "app"`).WantHidden(m.old.Token(), m.new.Token())
	m.wantConfigMaps("bystander", "app settings")
	wantEqual(t, "Helm's records on the old cluster", m.old.Names("secrets"), nil)
	wantEqual(t, "the other cluster's ConfigMap", m.old.Get("configmaps", "bystander").Metadata, other)
	m.wantCluster(m.new, 1)
	wantEqual(t, "the state has the release", m.State().Instances["helm_release.app"].Attributes != nil, true)
	var total string
	for _, event := range result.Events() {
		if event.Type == "change_summary" {
			total = event.Message
		}
	}
	wantEqual(t, "the closing count", total, "Apply complete! Resources: 3 added, 0 changed, 3 destroyed.")
}

func TestClusterDrainDeletesNothingUnlessItIsSafe(t *testing.T) {
	const database = `
resource "terraform_data" "database" {
  input = kubernetes_config_map.settings.id
}
`
	m := newMove(t, stack.Terraform, configMap("settings", `"a"`, "")+database)
	m.Setenv("TFMEND_CLUSTER_CHANGE", "drain")
	replace := []string{"-auto-approve", "-var=site=new"}

	m.wantRefusal("apply", replace...).WantApplies(1).WantMessage("would also destroy terraform_data.database")
	m.wantRefusal("apply", append(replace, "-target=kubernetes_config_map.settings")...).WantApplies(1).WantMessage("with -target")

	m.Write("cluster/override.tf", "resource \"terraform_data\" \"this\" {\n  lifecycle { prevent_destroy = true }\n}\n")
	m.wantRefusal("apply", replace...).WantApplies(1).WantOutput("prevent_destroy")
	m.Remove("cluster/override.tf")

	m.Write("workloads.tf", configMap("settings", `"b"`, "lifecycle { prevent_destroy = true }")+database)
	m.json = true
	m.wantRefusal("apply", replace...).WantApplies(1).WantMessage("cannot drain", "kubernetes_config_map.settings", "prevent_destroy")

	m.mend("apply", "-auto-approve", "-var=size=2").WantCode(0).WantMessage("applying in 2 stages")
	m.wantCluster(m.old, 2)
	m.wantConfigMaps("settings", "")
	wantEqual(t, "the ConfigMap's value", m.old.Value("settings"), "b")
	wantEqual(t, "deletions", m.old.Requests(stack.Call("DELETE", "")), nil)
}

func TestClusterStagesAskAndGoOnAfterAKill(t *testing.T) {
	const prompt = "Enter a value:"
	m := newMove(t, stack.Terraform, configMap("settings", `"a"`, ""))
	m.Setenv("TFMEND_CLUSTER_CHANGE", "drain")
	start := func() *harness.Process { return m.StartOnTerminal(m.TfmendCommand("apply", "-var=site=new"), 200) }

	// Ctrl-C at the drain's prompt.
	run := start()
	run.Await(prompt)
	run.Type("\x03")
	interrupted := run.Wait().WantCode(1).WantOutput("stopped in stage 2 of 4")
	wantEqual(t, "a later stage began", strings.Contains(interrupted.Stdout, "stage 3 of 4"), false)
	m.wantConfigMaps("settings", "")

	// Killed when the old cluster is empty and not yet replaced.
	run = start()
	run.Await(prompt)
	run.Type("yes\n")
	run.AwaitNth(2, prompt)
	run.SignalGroup(syscall.SIGKILL)
	run.Wait()
	m.wantConfigMaps("", "")
	m.wantCluster(m.old, 1)

	run = start()
	run.Await(prompt)
	run.Type("yes\n")
	run.Wait().WantCode(0)
	m.wantConfigMaps("", "settings")

	// And back, with a prompt for each stage.
	m.Setenv("TFMEND_CLUSTER_CHANGE", "stage")
	run = m.StartOnTerminal(m.TfmendCommand("apply"), 200)
	for n := 1; n <= 2; n++ {
		run.AwaitNth(n, prompt)
		m.wantConfigMaps("", "settings")
		run.Type("yes\n")
	}
	run.Wait().WantCode(0)
	m.wantCluster(m.old, 1)
	m.wantConfigMaps("settings", "settings")
}
