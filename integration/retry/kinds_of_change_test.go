//go:build unix

package retry

import (
	"net/http"
	"testing"

	"tfmend/integration/internal/fixture"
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
	fixture.InParallel(t, bothApprovals, func(t *testing.T, approve fixture.Approval) {
		run := recovers(func() harness.Trial {
			p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes)
			p.Write("main.tf", fixture.ValueVariable+readersBinding)
			p.Deploy()
			return p.Applying(fixture.JustAfter(http.MethodPatch, "rolebindings/readers"), approve(p.Scenario, fixture.ToNew)...)
		})
		fixture.WantLanded(t, run, "PATCH rolebindings/readers")
	})
}

func TestImportedObjectIsUpdatedWithoutASavedPlan(t *testing.T) {
	t.Parallel()
	recovers(func() harness.Trial {
		p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes)
		fixture.HandMade(p.K, "a", "old")
		p.Write("main.tf", fixture.ConfigMap("a", `"new"`, "")+p.ImportBlock("a"))
		return p.Applying(fixture.JustBefore(http.MethodPatch, "configmaps/a"), "-auto-approve")
	})
}

func TestDestroyProvisionerIsNotRunASecondTime(t *testing.T) {
	t.Parallel()
	p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes)
	p.Write("main.tf", fixture.ConfigMap("a", `"same"`, `provisioner "local-exec" {
    when    = destroy
    command = "echo >>farewell.runs"
  }`))
	p.Deploy()
	trial := p.Applying(fixture.JustBefore(http.MethodDelete, "configmaps/a"))
	trial.Args = []string{"destroy", "-auto-approve"}
	run := fixture.Stops(trial, "kubernetes_config_map.a", "a second time")
	fixture.WantEqual(t, "runs of the provisioner", p.Runs("farewell"), 1)

	p.Follow(run.Result, "To run it again")
	fixture.WantEqual(t, "ConfigMaps", p.K.Names("configmaps"), nil)
}
