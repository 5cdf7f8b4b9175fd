//go:build unix

package repair

import (
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func TestHTTPBackendNullIdentity(t *testing.T) {
	fixture.InVariants(t, []fixture.Variant{{Program: stack.Terraform}}, func(t *testing.T, s fixture.Scenario) {
		s.Connect(s.Cluster(), stack.Kubernetes)
		backend := s.HTTPState()
		s.Write("main.tf", harness.StuckPod)
		s.Init()
		s.Terraform("apply", "-auto-approve").WantCode(1)
		s.Terraform("plan").WantCode(1).WantOutput(fixture.IdentityError)
		stuck, writes := s.State(), len(backend.Versions())

		release := backend.Lock("someone-elses")
		s.Mend("plan").WantCode(1).WantMessage("kubernetes_pod.stuck", "lock").WantOutput("someone-elses")
		fixture.WantEqual(t, "the lock", backend.Holder(), "someone-elses")
		release()

		stop := backend.RefuseWrites()
		s.Mend("plan").WantCode(1).WantMessage("403", "terraform mend state").WantOutput(fixture.IdentityError)
		fixture.WantEqual(t, "the lock after a refused write", backend.Holder(), "")
		fixture.WantEqual(t, "writes while locked or refused", len(backend.Versions()), writes)
		fixture.WantEqual(t, "errored.tfstate exists", s.Exists("errored.tfstate"), false)
		stop()

		s.Mend("plan", "-detailed-exitcode").WantCode(2).WantMessage("kubernetes_pod.stuck")
		fixture.WantOnlyIdentitiesRemoved(t, stuck, s.State())
		fixture.WantEqual(t, "writes", len(backend.Versions()), writes+1)
		fixture.WantEqual(t, "writes without the lock", backend.UnlockedWrites(), 0)
		fixture.WantEqual(t, "the lock at the end", backend.Holder(), "")
	})
}

func TestHTTPBackendExpiry(t *testing.T) {
	fixture.InVariants(t, []fixture.Variant{{Program: stack.NewestTerraform}}, func(t *testing.T, s fixture.Scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Helm)
		backend := s.HTTPState()
		s.Write("main.tf", harness.HelmRelease)
		s.Init()
		s.Deploy()

		// The cluster's token expires, and the roll-back is refused. It stays owed.
		s.SavePlan("-var=value=refused")
		k.Expire()
		stop := backend.RefuseWritesAfterUnlock()
		s.Mend("apply", "saved").WantCode(1).WantApplies(1).WantMessage("helm_release.app", "403")
		fixture.WantEqual(t, "plain Terraform's next plan", s.Pending("-var=value=refused"), nil)
		stop()
		s.Mend("plan", "-out=saved", "-var=value=refused", "-detailed-exitcode").WantCode(2).WantMessage("helm_release.app")

		k.Expire()
		s.Mend("apply", "saved").WantCode(0).WantApplies(2)
		fixture.WantEqual(t, "the value in the cluster", k.HelmValue(), "refused")
		fixture.WantEqual(t, "writes without the lock", backend.UnlockedWrites(), 0)

		// The backend's own password expires in the middle of an apply.
		password := s.Path("password")
		s.Setenv("TFMEND_REFRESH_COMMAND", "cat '"+password+"'")
		k.Before(stack.Nth(1, fixture.HelmUpgrade), func() {
			backend.Expire()
			s.Write(password, "TF_HTTP_PASSWORD="+backend.Password())
		})
		r := s.Mend("apply", "-auto-approve", "-var=value=new").WantCode(0).WantMessage("errored.tfstate").WantHidden(backend.Password())
		s.Setenv("TF_HTTP_PASSWORD", backend.Password())
		fixture.WantEqual(t, "the value after the backend's expiry", k.HelmValue(), "new")
		fixture.WantEqual(t, "the lock", backend.Holder(), "")
		fixture.WantEqual(t, "the next plan", s.Pending("-var=value=new"), nil)
		if upgrades := strings.Count(r.Stdout, "helm_release.app: Modifying"); upgrades != 1 {
			t.Errorf("the release was upgraded %d times\n%s", upgrades, r)
		}
	})
}
