//go:build unix

package integration

import (
	"net/http"
	"testing"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// The apply's own refresh then stores a new revision beside the failed update.
func TestRollBackAfterHelmWasUsedByHand(t *testing.T) {
	inVariants(t, textOnly, func(t *testing.T, s scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Helm)
		s.Write("main.tf", harness.HelmRelease)
		s.deploy()
		s.Run(s.Command(harness.Path(t, stack.HelmCLI), "--kubeconfig", k.Kubeconfig(), "-n", k.Namespace, "rollback", "app", "1")).WantCode(0)

		k.ExpireAt(helmUpgrade)
		// Without a saved plan, that revision cannot be told from one of this apply's.
		stop := s.mend("apply", "-auto-approve", "-var=value=new").WantCode(1).WantApplies(1)
		s.follow(stop, "Check the object")
		wantEqual(t, "the value in the cluster", k.HelmValue(), "new")
	})
}

func TestReplacedReleaseIsNotRolledBack(t *testing.T) {
	inVariants(t, textOnly, func(t *testing.T, s scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Helm, stack.Kubernetes)
		s.Write("main.tf", harness.HelmRelease+configMap("after", "var.value", "depends_on = [helm_release.app]"))
		s.deploy()

		stop := k.Fail(stack.Write("/configmaps/after"), http.StatusForbidden)
		s.mend("apply", "-auto-approve", "-var=value=new", "-replace=helm_release.app").WantCode(1)
		stop()
		wantEqual(t, "the value in the cluster", k.HelmValue(), "new")

		s.mend("apply", "-auto-approve", "-var=value=old").WantCode(0).WantSilence()
		wantEqual(t, "the value after going back", k.HelmValue(), "old")
	})
}

func TestWriteDuringTheRefreshCommandIsKept(t *testing.T) {
	withEachApproval(t, textOnly, func(t *testing.T, s scenario, approve approval) {
		k := s.Cluster()
		s.Connect(k, stack.Kubernetes)
		s.Write("main.tf", `variable "value" { default = "old" }`+configMap("a", "var.value", ""))
		s.deploy()
		args := approve(s, "-var=value=ours")
		s.Setenv("TFMEND_REFRESH_COMMAND", "until [ -e renewed ]; do sleep 0.05; done")
		s.Setenv("TFMEND_REFRESH_TIMEOUT", "5m")

		k.ExpireAt(stack.Write("/configmaps"))
		apply := s.Start(s.TfmendCommand(append([]string{"apply"}, args...)...))
		apply.Await("running TFMEND_REFRESH_COMMAND")
		s.deploy("-var=value=theirs")
		theirs := s.State().Raw
		s.Write("renewed", "")

		apply.Wait().WantCode(1).WantApplies(1).WantMessage("another run has written the state")
		wantEqual(t, "the value in the cluster", k.Value("a"), "theirs")
		wantEqual(t, "the state", s.State().Raw, theirs)
	})
}

func TestConciseApplyIsRolledBackButNotRepeated(t *testing.T) {
	inVariants(t, []variant{{terraform: stack.OpenTofu}}, func(t *testing.T, s scenario) {
		k := openTofuWithRelease(s)
		s.deploy()

		k.ExpireAt(helmUpgrade)
		s.mend("apply", "-auto-approve", "-concise", "-var=value=new").WantCode(1).WantApplies(1).WantMessage("-concise", "restored its state")

		wantEqual(t, "runs of the timestamp step", s.runs("stamp"), 2)
		wantUpgradeOutstanding(s, k, "-var=value=new")
	})
}
