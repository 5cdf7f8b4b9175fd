//go:build unix

package retry

import (
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

const dialsLocalhost = `Get "http://localhost/api/v1/namespaces/`

func TestClusterChangeIsExplainedThenStaged(t *testing.T) {
	m := fixture.NewMove(t, stack.Terraform, harness.HelmRelease+fixture.ConfigMap("settings", "var.value", ""), stack.Helm)
	m.Terraform("plan", "-var=size=2").WantCode(1).WantOutput(dialsLocalhost, "Kubernetes cluster unreachable")

	m.WantRefusal("apply", "-auto-approve", "-var=size=2").WantApplies(1).
		WantMessage("helm_release.app", "kubernetes_config_map.settings", fixture.MainCluster+" (to be updated in place)", "TFMEND_CLUSTER_CHANGE")

	m.Setenv("TFMEND_CLUSTER_CHANGE", "stage")
	m.JSON = true
	m.Mend("apply", "-auto-approve", "-var=site=new", "-var=value=moved").WantCode(0).WantApplies(3).
		WantMessage(fixture.MainCluster+" (to be replaced)").WantHidden(m.Old.Token(), m.New.Token())
	m.WantCluster(m.New, 1)
	m.WantConfigMaps("app settings", "app settings")
	fixture.WantEqual(t, "the release's value", m.New.HelmValue(), "moved")
	fixture.WantEqual(t, "the ConfigMap's value", m.New.Value("settings"), "moved")
}

func TestClusterIsNotBlamedForOtherCauses(t *testing.T) {
	m := fixture.NewMove(t, stack.Terraform, fixture.ConfigMap("settings", `"a"`, ""))
	m.Setenv("TFMEND_CLUSTER_CHANGE", "drain")

	m.Setenv("KUBE_USER", "someone-private")
	m.Terraform("plan").WantCode(1).WantOutput(dialsLocalhost)
	for _, command := range [][]string{{"apply", "-auto-approve"}, {"refresh", "-var=site=new"}} {
		m.WantRefusal(command[0], command[1:]...).WantHidden("someone-private").
			WantMessage("no cluster change is behind this", "Set in the environment: KUBE_USER")
	}
	m.Unsetenv("KUBE_USER")

	// Here the error comes while a saved plan is applied.
	m.Remove("terraform.tfstate")
	m.Write("main.tf", "")
	m.SavePlan()
	m.JSON = true
	m.Mend("apply", "saved").WantCode(1).WantApplies(1).WantOutput("http://localhost/api").
		WantMessage("kubernetes_config_map.settings", "no provider block for kubernetes")
	m.WantConfigMaps("settings", "")
}
