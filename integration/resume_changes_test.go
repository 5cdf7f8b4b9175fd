//go:build unix

package integration

import (
	"net/http"
	"testing"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

const readersBinding = `
resource "kubernetes_role_binding_v1" "readers" {
  metadata {
    name      = "readers"
    namespace = local.namespace
  }
  role_ref {
    api_group = "rbac.authorization.k8s.io"
    kind      = "Role"
    name      = "reader"
  }
  dynamic "subject" {
    for_each = var.value == "old" ? ["ann"] : ["ann", "bob"]
    content {
      api_group = "rbac.authorization.k8s.io"
      kind      = "User"
      name      = subject.value
    }
  }
}
`

// The provider sends a patch that appends, so a second one would list bob twice.
func TestLandedUpdateIsNotSentAgain(t *testing.T) {
	inParallel(t, bothApprovals, func(t *testing.T, approve approval) {
		run := recovers(func() harness.Trial {
			p := newPlay(t, usual, stack.Kubernetes)
			p.Write("main.tf", valueVariable+readersBinding)
			p.deploy()
			return p.applying(justAfter(http.MethodPatch, "rolebindings/readers"), approve(p.scenario, toNew)...)
		})
		wantLanded(t, run, "PATCH rolebindings/readers")
	})
}

// A -json stream reports no error for the delete of a deposed object.
func TestDeposedObjectIsDeletedAndNoThirdMade(t *testing.T) {
	inParallel(t, bothApprovals, func(t *testing.T, approve approval) {
		run := recovers(func() harness.Trial {
			p := newPlay(t, variant{stack.Terraform, true}, stack.Kubernetes)
			p.Write("main.tf", valueVariable+renamedConfigMap("a", `"same"`, "lifecycle { create_before_destroy = true }"))
			p.deploy()
			return p.applying(justBefore(http.MethodDelete, "configmaps/a-old"), approve(p.scenario, toNew)...)
		})
		run.WantStream()
		wantLanded(t, run, "POST configmaps/a-new", "DELETE configmaps/a-old")
	})
}

func TestImportedObjectIsUpdatedWithoutASavedPlan(t *testing.T) {
	t.Parallel()
	recovers(func() harness.Trial {
		p := newPlay(t, usual, stack.Kubernetes)
		handMade(p.k, "a", "old")
		p.Write("main.tf", configMap("a", `"new"`, "")+p.importBlock("a"))
		return p.applying(justBefore(http.MethodPatch, "configmaps/a"), "-auto-approve")
	})
}

// The backend refuses the first attempt, so only the plan's own state holds the
// import, the move and the drift.
func TestPlanThatNeverReachedTheBackendKeepsItsImportsMovesAndDrift(t *testing.T) {
	t.Parallel()
	recovers(func() harness.Trial {
		s := scenario{harness.New(t, stack.Terraform), usual, t}
		p := play{s, s.RemoteState()}
		p.Init()
		p.Connect(p.k, stack.Kubernetes)
		p.Write("main.tf", configMap("drifted", `"declared"`, "")+`resource "terraform_data" "old_name" {}`)
		p.deploy()
		p.edit("drifted", "by hand")
		handMade(p.k, "imported", "same")
		p.Write("main.tf", configMap("drifted", `"declared"`, "")+configMap("imported", `"same"`, "")+
			p.importBlock("imported")+`
resource "terraform_data" "new_name" {}
moved {
  from = terraform_data.old_name
  to   = terraform_data.new_name
}`)
		p.savePlan()
		p.Setenv("TFMEND_REFRESH_COMMAND", p.k.RenewManually())
		return p.applying(atOnce, "saved")
	})
}

func TestDestroyProvisionerIsNotRunASecondTime(t *testing.T) {
	t.Parallel()
	p := newPlay(t, usual, stack.Kubernetes)
	p.Write("main.tf", configMap("a", `"same"`, `provisioner "local-exec" {
    when    = destroy
    command = "echo >>farewell.runs"
  }`))
	p.deploy()
	trial := p.applying(justBefore(http.MethodDelete, "configmaps/a"))
	trial.Args = []string{"destroy", "-auto-approve"}
	run := stops(trial, "kubernetes_config_map.a", "a second time")
	wantEqual(t, "runs of the provisioner", p.runs("farewell"), 1)

	p.follow(run.Result, "To run it again")
	wantEqual(t, "ConfigMaps", p.k.Names("configmaps"), nil)
}

// The local cannot be evaluated until the instance exists, so a refresh cannot reach
// what depends on it: the only existing object, and an object whose delete is in flight.
func TestRefreshDoesWithoutWhatItCannotReach(t *testing.T) {
	inParallel(t, bothApprovals, func(t *testing.T, approve approval) {
		harness.Oracle(func() harness.Trial {
			p := newPlay(t, usual, stack.Kubernetes)
			p.Write("main.tf", valueVariable+configMap("existing", "local.id", "")+
				renamedConfigMap("a", "local.id", "")+`
locals { id = var.value == "old" ? "none" : terraform_data.unmade[0].id }
resource "terraform_data" "first" { triggers_replace = var.value }
resource "terraform_data" "unmade" {
  count      = var.value == "old" ? 0 : 1
  depends_on = [terraform_data.first]
}`)
			p.deploy()
			return p.applying(justBefore(http.MethodDelete, "configmaps/a-old"), approve(p.scenario, toNew)...)
		}).WantApplies(2)
	})
}
