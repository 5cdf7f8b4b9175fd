//go:build unix

package retry

import (
	"net/http"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func TestPendingReleaseIsFreedAsPrinted(t *testing.T) {
	fixture.InVariants(t, fixture.BothFormats, func(t *testing.T, s fixture.Scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Helm)
		s.Write("main.tf", harness.HelmRelease)
		s.Deploy()

		// By now Helm has recorded the upgrade as pending, and cannot record its failure.
		k.ExpireAt(stack.Write("/configmaps"))
		s.Mend("apply", "-auto-approve", "-var=value=new").WantCode(1).WantMessage("helm rollback")
		if s.ShowsPlainFailure() {
			before := s.State().Raw
			s.Terraform("apply", "-auto-approve", "-var=value=new").WantCode(1).WantOutput("another operation")
			s.Write("terraform.tfstate", before)
		}
		stuck := s.Mend("apply", "-auto-approve", "-var=value=new").WantCode(1).WantApplies(1).WantMessage("helm_release.app")

		s.Setenv("KUBECONFIG", k.Kubeconfig())
		s.RunAsPrinted(fixture.QuotedCommand(stuck, "helm history")).WantCode(0).WantOutput("pending-upgrade")
		s.RunAsPrinted(fixture.QuotedCommand(stuck, "helm rollback")).WantCode(0)
		s.Mend("apply", "-auto-approve", "-var=value=new").WantCode(0).WantSilence()
		fixture.WantEqual(t, "the value in the cluster", k.HelmValue(), "new")
	})
}

func TestDefaultSecretIsNotWaitedForTwice(t *testing.T) {
	fixture.WithEachApproval(t, fixture.BothFormats, func(t *testing.T, s fixture.Scenario, approve fixture.Approval) {
		k := s.Cluster()
		s.Connect(k, stack.OldKubernetes)
		s.Write("main.tf", `
resource "kubernetes_service_account" "runner" {
  metadata {
    name      = "runner"
    namespace = local.namespace
  }
  timeouts {
    create = "1s"
  }
}
`+fixture.ConfigMap("after", "kubernetes_service_account.runner.metadata[0].uid", ""))
		if s.ShowsPlainFailure() {
			for range 2 {
				s.Terraform("apply", "-auto-approve").WantCode(1).WantOutput("Waiting for default secret")
			}
			k.Delete("serviceaccounts", "runner")
			s.Remove("terraform.tfstate")
		}
		creating := stack.Call(http.MethodPost, "/serviceaccounts")
		earlier := len(k.Requests(creating))

		s.Mend("apply", approve(s)...).WantCode(0).WantApplies(2).
			WantMessage("kubernetes_service_account.runner", "2.13.0", "kubernetes.io/service-account-token")

		fixture.WantEqual(t, "accounts created", len(k.Requests(creating))-earlier, 1)
		fixture.WantEqual(t, "what the dependent resource got", k.Value("after"), k.Get("serviceaccounts", "runner").Metadata.UID)
		fixture.WantEqual(t, "the next plan", s.Pending(), nil)
	})
}

func TestReleaseLeftByACutInstallIsExplained(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	s, k := fixture.Scenario{Project: p, T: t}, p.Cluster()
	p.Connect(k, stack.Helm)
	p.Write("main.tf", harness.HelmRelease)
	k.ExpireAt(stack.Write("/configmaps"))
	p.Terraform("apply", "-auto-approve").WantCode(1)

	stuck := p.Tfmend("apply", "-auto-approve").WantCode(1).WantApplies(1).
		WantOutput("cannot re-use a name").WantMessage("helm_release.app", "helm-name-in-use")

	p.Setenv("KUBECONFIG", k.Kubeconfig())
	filledIn := strings.NewReplacer("RELEASE", "app", "NAMESPACE", k.Namespace).Replace
	s.RunAsPrinted(filledIn(fixture.QuotedCommand(stuck, "helm status"))).WantCode(0).WantOutput("pending-install")
	s.RunAsPrinted(filledIn(fixture.QuotedCommand(stuck, "helm uninstall"))).WantCode(0)
	p.Tfmend("apply", "-auto-approve").WantCode(0).WantSilence()
	fixture.WantEqual(t, "the value in the cluster", k.HelmValue(), "old")
}

func TestInitNamesTheFaultOfHelm3(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	p.Require(stack.Helm3)
	p.Tfmend("init").WantCode(0).WantMessage("hashicorp/helm 3.1.1 takes a refused token for a missing release")
}
