//go:build unix

package integration

import (
	"net/http"
	"strings"
	"testing"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// wantUpgradeOutstanding checks that the release is unchanged and that
// Terraform still knows it.
func wantUpgradeOutstanding(s scenario, k *harness.Cluster, planArgs ...string) {
	s.t.Helper()
	wantEqual(s.t, "the value in the cluster", k.HelmValue(), "old")
	wantEqual(s.t, "the release in the next plan", s.Pending(planArgs...)["helm_release.app"], "update")
}

func TestRefusesChangedConfiguration(t *testing.T) {
	inVariants(t, bothFormats, func(t *testing.T, s scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Helm)
		// A provisioner shows in no planned value, only in the configuration.
		after := `
resource "terraform_data" "after" {
  triggers_replace = var.value
  depends_on       = [helm_release.app]
  provisioner "local-exec" { command = "true" }
}
`
		s.Write("main.tf", harness.HelmRelease+after)
		s.deploy()

		s.savePlan("-var=value=new")
		s.Write("main.tf", harness.HelmRelease+strings.Replace(after, `"true"`, `"touch unapproved"`, 1))
		k.Expire()
		s.mend("apply", "saved").WantCode(1).WantApplies(1).WantMessage("configuration")

		wantEqual(t, "the new provisioner ran", s.Exists("unapproved"), false)
		wantUpgradeOutstanding(s, k, "-var=value=new")
	})
}

func TestStalePlanIsNeverResumed(t *testing.T) {
	inVariants(t, allVersions, func(t *testing.T, s scenario) {
		backend := s.RemoteState()
		s.Write("main.tf", `
variable "disks" { default = 1 }
resource "terraform_data" "disk" { count = var.disks }
`)
		s.Init()
		s.deploy()
		s.savePlan("-var=disks=0")
		// Someone else puts a newer object at the address that the plan deletes.
		s.deploy("-replace=terraform_data.disk[0]")
		newer := s.State()

		s.mend("apply", "saved").WantCode(1).WantApplies(1).WantOutput("Saved plan is stale")

		// An expired token hides the staleness behind an error that invites a retry.
		backend.ExpireAt(stack.Any)
		s.mend("apply", "saved").WantCode(1).WantApplies(1).WantOutput("Unauthorized").WantMessage()
		wantEqual(t, "the state", s.State().Raw, newer.Raw)

		// The staleness alone made the difference.
		s.savePlan("-var=disks=0")
		backend.ExpireAt(stack.Any)
		s.mend("apply", "saved").WantCode(0).WantApplies(2)
		wantEqual(t, "the state after a current plan", s.State().Addresses(), nil)
	})
}

// The claim is never bound, so the wait for it ends as the provider's own would have.
func TestRefusesToReplaceTaintedVolume(t *testing.T) {
	inVariants(t, bothFormats, func(t *testing.T, s scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Kubernetes)
		s.Write("main.tf", `
resource "kubernetes_persistent_volume_claim" "data" {
  metadata {
    name      = "data"
    namespace = local.namespace
  }
  spec {
    access_modes = ["ReadWriteOnce"]
    resources {
      requests = { storage = "1Gi" }
    }
  }
  timeouts {
    create = "3s"
  }
}
`)
		const claim = "kubernetes_persistent_volume_claim.data"
		s.savePlan()
		k.ExpireAt(stack.Call(http.MethodGet, "/persistentvolumeclaims/data"))
		s.mend("apply", "saved").WantCode(1).WantApplies(1).WantMessage(claim)

		wantEqual(t, "deletions", k.Requests(stack.Call(http.MethodDelete, "")), nil)
		wantEqual(t, "claims", k.Names("persistentvolumeclaims"), []string{"data"})
		wantEqual(t, "tainted", s.State().Instances[claim].Tainted(), true)
	})
}

func TestSecondExpiryEndsTheRun(t *testing.T) {
	withEachApproval(t, bothFormats, func(t *testing.T, s scenario, approve approval) {
		k := s.Cluster()
		s.Connect(k, stack.Helm)
		s.Write("main.tf", harness.HelmRelease)
		s.deploy()

		k.Before(helmUpgrade, k.Expire)
		s.mend("apply", approve(s, "-var=value=new")...).WantCode(1).WantApplies(2).
			WantOutput("Unauthorized").WantMessage("helm_release.app")

		wantEqual(t, "attempts to upgrade", len(k.Requests(stack.Expired)), 2)
		wantUpgradeOutstanding(s, k, "-var=value=new")
	})
}

func TestNoRetryOverUnsavedState(t *testing.T) {
	inVariants(t, bothFormats, func(t *testing.T, s scenario) {
		backend := s.RemoteState()
		s.Write("main.tf", countedStep("once", "1"))
		s.Init()

		backend.RenewManually()
		backend.ExpireAt(stack.Write("/secrets"))
		s.mend("apply", "-auto-approve").WantCode(1).WantApplies(1).WantMessage("errored.tfstate")

		wantEqual(t, "runs of the step", s.runs("once"), 1)
		wantEqual(t, "errored.tfstate", s.ParseState(s.Read("errored.tfstate")).Addresses(), []string{"terraform_data.once"})
	})
}

func TestFailedHelmUpdateStaysInThePlan(t *testing.T) {
	withEachApproval(t, bothFormats, func(t *testing.T, s scenario, approve approval) {
		k := s.Cluster()
		s.Connect(k, stack.Helm)
		s.Write("main.tf", harness.HelmRelease+countedStep("other", "var.value"))
		s.deploy()
		forbid := func() func() { return k.Fail(helmUpgrade, http.StatusForbidden) }
		hangUp := func() func() { return k.Refuse(helmUpgrade) }

		if s.showsPlainFailure() {
			showLostUpdate(s, k, forbid)
		}
		for _, sabotage := range []func() func(){forbid, hangUp} {
			stop := sabotage()
			s.mend("apply", approve(s, "-var=value=new")...).WantCode(1).WantApplies(1).WantMessage("helm_release.app")
			stop()

			// The step that succeeded is not rolled back with the release.
			wantEqual(t, "the next plan", s.Pending("-var=value=new"), changes{"helm_release.app": "update"})
			wantEqual(t, "the value in the cluster", k.HelmValue(), "old")
		}
	})
}
