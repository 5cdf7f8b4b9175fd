//go:build unix

package integration

import (
	"strings"
	"testing"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func TestHTTPBackendNullIdentity(t *testing.T) {
	inVariants(t, []variant{{terraform: stack.Terraform}}, func(t *testing.T, s scenario) {
		s.Connect(s.Cluster(), stack.Kubernetes)
		backend := s.HTTPState()
		s.Write("main.tf", harness.StuckPod)
		s.Init()
		s.Terraform("apply", "-auto-approve").WantCode(1)
		s.Terraform("plan").WantCode(1).WantOutput(identityError)
		stuck, writes := s.State(), len(backend.Versions())

		release := backend.Lock("someone-elses")
		s.mend("plan").WantCode(1).WantMessage("kubernetes_pod.stuck", "lock").WantOutput("someone-elses")
		wantEqual(t, "the lock", backend.Holder(), "someone-elses")
		release()

		stop := backend.RefuseWrites()
		s.mend("plan").WantCode(1).WantMessage("403", "terraform mend state").WantOutput(identityError)
		wantEqual(t, "the lock after a refused write", backend.Holder(), "")
		wantEqual(t, "writes while locked or refused", len(backend.Versions()), writes)
		wantEqual(t, "errored.tfstate exists", s.Exists("errored.tfstate"), false)
		stop()

		s.mend("plan", "-detailed-exitcode").WantCode(2).WantMessage("kubernetes_pod.stuck")
		wantOnlyIdentitiesRemoved(t, stuck, s.State())
		wantEqual(t, "writes", len(backend.Versions()), writes+1)
		wantEqual(t, "writes without the lock", backend.UnlockedWrites(), 0)
		wantEqual(t, "the lock at the end", backend.Holder(), "")
	})
}

func TestHTTPBackendExpiry(t *testing.T) {
	inVariants(t, []variant{{terraform: stack.NewestTerraform}}, func(t *testing.T, s scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Helm)
		backend := s.HTTPState()
		s.Write("main.tf", harness.HelmRelease)
		s.Init()
		s.deploy()

		// The cluster's token expires, and the roll-back is refused. It stays owed.
		s.savePlan("-var=value=refused")
		k.Expire()
		stop := backend.RefuseWritesAfterUnlock()
		s.mend("apply", "saved").WantCode(1).WantApplies(1).WantMessage("helm_release.app", "403")
		wantEqual(t, "plain Terraform's next plan", s.Pending("-var=value=refused"), nil)
		stop()
		s.mend("plan", "-out=saved", "-var=value=refused", "-detailed-exitcode").WantCode(2).WantMessage("helm_release.app")

		k.Expire()
		s.mend("apply", "saved").WantCode(0).WantApplies(2)
		wantEqual(t, "the value in the cluster", k.HelmValue(), "refused")
		wantEqual(t, "writes without the lock", backend.UnlockedWrites(), 0)

		// The backend's own password expires in the middle of an apply.
		password := s.Path("password")
		s.Setenv("TFMEND_REFRESH_COMMAND", "cat '"+password+"'")
		k.Before(stack.Nth(1, helmUpgrade), func() {
			backend.Expire()
			s.Write(password, "TF_HTTP_PASSWORD="+backend.Password())
		})
		r := s.mend("apply", "-auto-approve", "-var=value=new").WantCode(0).WantMessage("errored.tfstate").WantHidden(backend.Password())
		s.Setenv("TF_HTTP_PASSWORD", backend.Password())
		wantEqual(t, "the value after the backend's expiry", k.HelmValue(), "new")
		wantEqual(t, "the lock", backend.Holder(), "")
		wantEqual(t, "the next plan", s.Pending("-var=value=new"), nil)
		if upgrades := strings.Count(r.Stdout, "helm_release.app: Modifying"); upgrades != 1 {
			t.Errorf("the release was upgraded %d times\n%s", upgrades, r)
		}
	})
}
