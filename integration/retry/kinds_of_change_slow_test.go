//go:build unix && faults

package retry

import (
	"net/http"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// A -json stream reports no error for the delete of a deposed object.
func TestDeposedObjectIsDeletedAndNoThirdMade(t *testing.T) {
	fixture.InParallel(t, bothApprovals, func(t *testing.T, approve fixture.Approval) {
		run := recovers(func() harness.Trial {
			p := fixture.NewPlay(t, fixture.Variant{Program: stack.Terraform, JSON: true}, stack.Kubernetes)
			p.Write("main.tf", fixture.ValueVariable+fixture.RenamedConfigMap("a", `"same"`, "lifecycle { create_before_destroy = true }"))
			p.Deploy()
			return p.Applying(fixture.JustBefore(http.MethodDelete, "configmaps/a-old"), approve(p.Scenario, fixture.ToNew)...)
		})
		run.WantStream()
		fixture.WantLanded(t, run, "POST configmaps/a-new", "DELETE configmaps/a-old")
	})
}

// The backend refuses the first attempt, so only the plan's own state holds the
// import, the move and the drift.
func TestPlanThatNeverReachedTheBackendKeepsItsImportsMovesAndDrift(t *testing.T) {
	t.Parallel()
	recovers(func() harness.Trial {
		s := fixture.Scenario{Project: harness.New(t, stack.Terraform), Variant: fixture.Usual, T: t}
		p := fixture.Play{Scenario: s, K: s.RemoteState()}
		p.Init()
		p.Connect(p.K, stack.Kubernetes)
		p.Write("main.tf", fixture.ConfigMap("drifted", `"declared"`, "")+`resource "terraform_data" "old_name" {}`)
		p.Deploy()
		p.Edit("drifted", "by hand")
		fixture.HandMade(p.K, "imported", "same")
		p.Write("main.tf", fixture.ConfigMap("drifted", `"declared"`, "")+fixture.ConfigMap("imported", `"same"`, "")+
			p.ImportBlock("imported")+`
resource "terraform_data" "new_name" {}
moved {
  from = terraform_data.old_name
  to   = terraform_data.new_name
}`)
		p.SavePlan()
		p.Setenv("TFMEND_REFRESH_COMMAND", p.K.RenewManually())
		return p.Applying(fixture.AtOnce, "saved")
	})
}

// The local cannot be evaluated until the instance exists, so a refresh cannot reach
// what depends on it: the only existing object, and an object whose delete is in flight.
func TestRefreshDoesWithoutWhatItCannotReach(t *testing.T) {
	fixture.InParallel(t, bothApprovals, func(t *testing.T, approve fixture.Approval) {
		harness.Oracle(func() harness.Trial {
			p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes)
			p.Write("main.tf", fixture.ValueVariable+fixture.ConfigMap("existing", "local.id", "")+
				fixture.RenamedConfigMap("a", "local.id", "")+`
locals { id = var.value == "old" ? "none" : terraform_data.unmade[0].id }
resource "terraform_data" "first" { triggers_replace = var.value }
resource "terraform_data" "unmade" {
  count      = var.value == "old" ? 0 : 1
  depends_on = [terraform_data.first]
}`)
			p.Deploy()
			return p.Applying(fixture.JustBefore(http.MethodDelete, "configmaps/a-old"), approve(p.Scenario, fixture.ToNew)...)
		}).WantApplies(2)
	})
}
