//go:build unix

package integration

import (
	"net/http"
	"testing"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func TestPendingReleaseIsFreedAsPrinted(t *testing.T) {
	inVariants(t, bothFormats, func(t *testing.T, s scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Helm)
		s.Write("main.tf", harness.HelmRelease)
		s.deploy()

		// By now Helm has recorded the upgrade as pending, and cannot record its failure.
		k.ExpireAt(stack.Write("/configmaps"))
		s.mend("apply", "-auto-approve", "-var=value=new").WantCode(1).WantMessage("helm rollback")
		if s.showsPlainFailure() {
			before := s.State().Raw
			s.Terraform("apply", "-auto-approve", "-var=value=new").WantCode(1).WantOutput("another operation")
			s.Write("terraform.tfstate", before)
		}
		stuck := s.mend("apply", "-auto-approve", "-var=value=new").WantCode(1).WantApplies(1).WantMessage("helm_release.app")

		s.Setenv("KUBECONFIG", k.Kubeconfig())
		s.runAsPrinted(quotedCommand(stuck, "helm history")).WantCode(0).WantOutput("pending-upgrade")
		s.runAsPrinted(quotedCommand(stuck, "helm rollback")).WantCode(0)
		s.mend("apply", "-auto-approve", "-var=value=new").WantCode(0).WantSilence()
		wantEqual(t, "the value in the cluster", k.HelmValue(), "new")
	})
}

func TestDefaultSecretIsNotWaitedForTwice(t *testing.T) {
	withEachApproval(t, bothFormats, func(t *testing.T, s scenario, approve approval) {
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
`+configMap("after", "kubernetes_service_account.runner.metadata[0].uid", ""))
		if s.showsPlainFailure() {
			for range 2 {
				s.Terraform("apply", "-auto-approve").WantCode(1).WantOutput("Waiting for default secret")
			}
			k.Delete("serviceaccounts", "runner")
			s.Remove("terraform.tfstate")
		}
		creating := stack.Call(http.MethodPost, "/serviceaccounts")
		earlier := len(k.Requests(creating))

		s.mend("apply", approve(s)...).WantCode(0).WantApplies(2).
			WantMessage("kubernetes_service_account.runner", "2.13.0", "kubernetes.io/service-account-token")

		wantEqual(t, "accounts created", len(k.Requests(creating))-earlier, 1)
		wantEqual(t, "what the dependent resource got", k.Value("after"), k.Get("serviceaccounts", "runner").Metadata.UID)
		wantEqual(t, "the next plan", s.Pending(), nil)
	})
}
