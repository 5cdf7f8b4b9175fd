//go:build unix && faults

package retry

import (
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/stack"
)

func TestDeadTokenIsRenewedFirstOnEachVersion(t *testing.T) {
	t.Parallel()
	testRenewedFirst(t, fixture.Variant{Program: stack.OldestTerraform}, stack.JWT, "")
	testRenewedFirst(t, fixture.Variant{Program: stack.NewestTerraform}, stack.EKSToken, "KUBE_TOKEN")
}

func TestRenewingFirstKeepsTheChecksOfAResume(t *testing.T) {
	t.Parallel()
	deployed := func(t *testing.T) stalePlan {
		t.Parallel()
		p := newStalePlan(t, plainOutput, stack.JWT, stack.Kubernetes)
		p.Deploy()
		return p
	}
	t.Run("a stale plan", func(t *testing.T) {
		p := deployed(t)
		p.SavePlan("-var=value=new")
		p.expire()
		p.Deploy("-var=value=newer")
		p.Mend("apply", "saved").WantCode(1).WantOutput("Saved plan is stale")
		fixture.WantEqual(t, "the value in the cluster", p.k.Value("app"), "newer")
	})
	t.Run("another object under the same name", func(t *testing.T) {
		p := deployed(t)
		p.SavePlan("-var=value=new")
		p.expire()
		p.k.Delete("configmaps", "app")
		p.k.Create("configmaps", stack.Object{Metadata: stack.Metadata{Name: "app"}})
		p.Mend("apply", "saved").WantCode(1).WantApplies(0).WantMessage("not applying", "somewhere else")
	})
	t.Run("a change that stores the token", func(t *testing.T) {
		p := deployed(t)
		p.Write("more.tf", fixture.ConfigMap("copy", "data.local_sensitive_file.token.content", ""))
		p.SavePlan()
		p.expire()
		p.Mend("apply", "saved").WantCode(1).WantApplies(0).WantMessage("not applying", "reads a renewed value")
	})
	t.Run("a data source that gives the same token", func(t *testing.T) {
		p := deployed(t)
		p.SavePlan("-var=value=new")
		p.Mend("apply", "saved").WantCode(0).WantMessage("still gives a token that has run out",
			"leaving it to Terraform")
		fixture.WantEqual(t, "the value in the cluster", p.k.Value("app"), "new")
	})
}
