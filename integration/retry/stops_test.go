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

func TestRefusesChangedConfiguration(t *testing.T) {
	fixture.InVariants(t, fixture.BothFormats, func(t *testing.T, s fixture.Scenario) {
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
		s.Deploy()

		s.SavePlan("-var=value=new")
		s.Write("main.tf", harness.HelmRelease+strings.Replace(after, `"true"`, `"touch unapproved"`, 1))
		k.Expire()
		s.Mend("apply", "saved").WantCode(1).WantApplies(1).WantMessage("configuration")

		fixture.WantEqual(t, "the new provisioner ran", s.Exists("unapproved"), false)
		fixture.WantUpgradeOutstanding(s, k, "-var=value=new")
	})
}

func TestStalePlanIsNeverResumed(t *testing.T) {
	fixture.InVariants(t, fixture.AllVersions, func(t *testing.T, s fixture.Scenario) {
		backend := s.RemoteState()
		s.Write("main.tf", `
variable "disks" { default = 1 }
resource "terraform_data" "disk" { count = var.disks }
`)
		s.Init()
		s.Deploy()
		s.SavePlan("-var=disks=0")
		// Someone else puts a newer object at the address that the plan deletes.
		s.Deploy("-replace=terraform_data.disk[0]")
		newer := s.State()

		s.Mend("apply", "saved").WantCode(1).WantApplies(1).WantOutput("Saved plan is stale")

		// An expired token hides the staleness behind an error that invites a retry.
		backend.ExpireAt(stack.Any)
		s.Mend("apply", "saved").WantCode(1).WantApplies(1).WantOutput("Unauthorized").WantMessage()
		fixture.WantEqual(t, "the state", s.State().Raw, newer.Raw)

		// The staleness alone made the difference.
		s.SavePlan("-var=disks=0")
		backend.ExpireAt(stack.Any)
		s.Mend("apply", "saved").WantCode(0).WantApplies(2)
		fixture.WantEqual(t, "the state after a current plan", s.State().Addresses(), nil)
	})
}

// The claim is never bound, so the wait for it ends as the provider's own would have.
func TestRefusesToReplaceTaintedVolume(t *testing.T) {
	fixture.InVariants(t, fixture.BothFormats, func(t *testing.T, s fixture.Scenario) {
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
		s.SavePlan()
		k.ExpireAt(stack.Call(http.MethodGet, "/persistentvolumeclaims/data"))
		s.Mend("apply", "saved").WantCode(1).WantApplies(1).WantMessage(claim)

		fixture.WantEqual(t, "deletions", k.Requests(stack.Call(http.MethodDelete, "")), nil)
		fixture.WantEqual(t, "claims", k.Names("persistentvolumeclaims"), []string{"data"})
		fixture.WantEqual(t, "tainted", s.State().Instances[claim].Tainted(), true)
	})
}

func TestSecondExpiryEndsTheRun(t *testing.T) {
	fixture.WithEachApproval(t, fixture.BothFormats, func(t *testing.T, s fixture.Scenario, approve fixture.Approval) {
		k := s.Cluster()
		s.Connect(k, stack.Helm)
		s.Write("main.tf", harness.HelmRelease)
		s.Deploy()

		k.Before(fixture.HelmUpgrade, k.Expire)
		s.Mend("apply", approve(s, "-var=value=new")...).WantCode(1).WantApplies(2).
			WantOutput("Unauthorized").WantMessage("helm_release.app")

		fixture.WantEqual(t, "attempts to upgrade", len(k.Requests(stack.Expired)), 2)
		fixture.WantUpgradeOutstanding(s, k, "-var=value=new")
	})
}
