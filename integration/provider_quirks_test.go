//go:build unix

package integration

import (
	"strings"
	"testing"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func TestWriteOnlySecretIsLeftAlone(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	k := p.Cluster()
	p.Connect(k, stack.Kubernetes)
	p.Write("main.tf", `
variable "value" { default = "old" }

resource "kubernetes_secret_v1" "db" {
  metadata {
    name      = "db"
    namespace = local.namespace
  }
  data_wo          = { password = "secret" }
  data_wo_revision = 1
}
`+configMap("app", "var.value", ""))
	for range 2 { // the first refresh changes the state too
		p.Terraform("apply", "-auto-approve").WantCode(0)
	}
	wantEqual(t, "the identity is null", p.State().Instances["kubernetes_secret_v1.db"].NullIdentity(), true)

	p.Tfmend("plan", "-out=saved", "-var=value=new").WantCode(0).WantSilence()
	p.Tfmend("apply", "-auto-approve").WantCode(0).WantSilence()
	p.Tfmend("apply", "saved").WantCode(0).WantSilence()
	wantEqual(t, "the value in the cluster", k.Value("app"), "new")
}

func TestReleaseLeftByACutInstallIsExplained(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	s, k := scenario{Project: p, t: t}, p.Cluster()
	p.Connect(k, stack.Helm)
	p.Write("main.tf", harness.HelmRelease)
	k.ExpireAt(stack.Write("/configmaps"))
	p.Terraform("apply", "-auto-approve").WantCode(1)

	stuck := p.Tfmend("apply", "-auto-approve").WantCode(1).WantApplies(1).
		WantOutput("cannot re-use a name").WantMessage("helm_release.app", "helm-name-in-use")

	p.Setenv("KUBECONFIG", k.Kubeconfig())
	filledIn := strings.NewReplacer("RELEASE", "app", "NAMESPACE", k.Namespace).Replace
	s.runAsPrinted(filledIn(quotedCommand(stuck, "helm status"))).WantCode(0).WantOutput("pending-install")
	s.runAsPrinted(filledIn(quotedCommand(stuck, "helm uninstall"))).WantCode(0)
	p.Tfmend("apply", "-auto-approve").WantCode(0).WantSilence()
	wantEqual(t, "the value in the cluster", k.HelmValue(), "old")
}

func TestInitNamesTheFaultOfHelm3(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	p.Require(stack.Helm3)
	p.Tfmend("init").WantCode(0).WantMessage("hashicorp/helm 3.1.1 takes a refused token for a missing release")
}
