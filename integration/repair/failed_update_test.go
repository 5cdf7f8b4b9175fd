//go:build unix

package repair

import (
	"net/http"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// The apply's own refresh then stores a new revision beside the failed update.
func TestRollBackAfterHelmWasUsedByHand(t *testing.T) {
	fixture.InVariants(t, fixture.TextOnly, func(t *testing.T, s fixture.Scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Helm)
		s.Write("main.tf", harness.HelmRelease)
		s.Deploy()
		s.Run(s.Command(harness.Path(t, stack.HelmCLI), "--kubeconfig", k.Kubeconfig(), "-n", k.Namespace, "rollback", "app", "1")).WantCode(0)

		k.ExpireAt(fixture.HelmUpgrade)
		// Without a saved plan, that revision cannot be told from one of this apply's.
		stop := s.Mend("apply", "-auto-approve", "-var=value=new").WantCode(1).WantApplies(1)
		s.Follow(stop, "Check the object")
		fixture.WantEqual(t, "the value in the cluster", k.HelmValue(), "new")
	})
}

func TestReplacedReleaseIsNotRolledBack(t *testing.T) {
	fixture.InVariants(t, fixture.TextOnly, func(t *testing.T, s fixture.Scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Helm, stack.Kubernetes)
		s.Write("main.tf", harness.HelmRelease+fixture.ConfigMap("after", "var.value", "depends_on = [helm_release.app]"))
		s.Deploy()

		stop := k.Fail(stack.Write("/configmaps/after"), http.StatusForbidden)
		s.Mend("apply", "-auto-approve", "-var=value=new", "-replace=helm_release.app").WantCode(1)
		stop()
		fixture.WantEqual(t, "the value in the cluster", k.HelmValue(), "new")

		s.Mend("apply", "-auto-approve", "-var=value=old").WantCode(0).WantSilence()
		fixture.WantEqual(t, "the value after going back", k.HelmValue(), "old")
	})
}

func TestWriteDuringTheRefreshCommandIsKept(t *testing.T) {
	fixture.WithEachApproval(t, fixture.TextOnly, func(t *testing.T, s fixture.Scenario, approve fixture.Approval) {
		k := s.Cluster()
		s.Connect(k, stack.Kubernetes)
		s.Write("main.tf", `variable "value" { default = "old" }`+fixture.ConfigMap("a", "var.value", ""))
		s.Deploy()
		args := approve(s, "-var=value=ours")
		s.Setenv("TFMEND_REFRESH_COMMAND", "until [ -e renewed ]; do sleep 0.05; done")
		s.Setenv("TFMEND_REFRESH_TIMEOUT", "5m")

		k.ExpireAt(stack.Write("/configmaps"))
		apply := s.Start(s.TfmendCommand(append([]string{"apply"}, args...)...))
		apply.Await("running TFMEND_REFRESH_COMMAND")
		s.Deploy("-var=value=theirs")
		theirs := s.State().Raw
		s.Write("renewed", "")

		apply.Wait().WantCode(1).WantApplies(1).WantMessage("another run has written the state")
		fixture.WantEqual(t, "the value in the cluster", k.Value("a"), "theirs")
		fixture.WantEqual(t, "the state", s.State().Raw, theirs)
	})
}

func TestConciseApplyIsRolledBackButNotRepeated(t *testing.T) {
	fixture.InVariants(t, []fixture.Variant{{Program: stack.OpenTofu}}, func(t *testing.T, s fixture.Scenario) {
		k := fixture.OpenTofuWithRelease(s)
		s.Deploy()

		k.ExpireAt(fixture.HelmUpgrade)
		s.Mend("apply", "-auto-approve", "-concise", "-var=value=new").WantCode(1).WantApplies(1).WantMessage("-concise", "restored its state")

		fixture.WantEqual(t, "runs of the timestamp step", s.Runs("stamp"), 2)
		fixture.WantUpgradeOutstanding(s, k, "-var=value=new")
	})
}

func TestFailedHelmUpdateStaysInThePlan(t *testing.T) {
	fixture.WithEachApproval(t, fixture.BothFormats, func(t *testing.T, s fixture.Scenario, approve fixture.Approval) {
		k := s.Cluster()
		s.Connect(k, stack.Helm)
		s.Write("main.tf", harness.HelmRelease+fixture.CountedStep("other", "var.value"))
		s.Deploy()
		forbid := func() func() { return k.Fail(fixture.HelmUpgrade, http.StatusForbidden) }
		hangUp := func() func() { return k.Refuse(fixture.HelmUpgrade) }

		if s.ShowsPlainFailure() {
			fixture.ShowLostUpdate(s, k, forbid)
		}
		for _, sabotage := range []func() func(){forbid, hangUp} {
			stop := sabotage()
			s.Mend("apply", approve(s, "-var=value=new")...).WantCode(1).WantApplies(1).WantMessage("helm_release.app")
			stop()

			// The step that succeeded is not rolled back with the release.
			fixture.WantEqual(t, "the next plan", s.Pending("-var=value=new"), fixture.Changes{"helm_release.app": "update"})
			fixture.WantEqual(t, "the value in the cluster", k.HelmValue(), "old")
		}
	})
}
