//go:build unix

package retry

import (
	"net/http"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// chainOfThree is the apply of a saved plan with a provisioner and three ConfigMaps, each after the one before.
// The backend shares the provider's token, which ends at each of the given requests to create a ConfigMap.
func chainOfThree(t *testing.T, retries string, expiries ...int) (harness.Trial, *harness.Cluster) {
	p := harness.New(t, stack.Terraform)
	k := p.RemoteState()
	p.Connect(k, stack.Kubernetes)
	p.Write("main.tf", fixture.CountedStep("step", "timestamp()")+fixture.ConfigMap("a", "terraform_data.step.id", "")+
		fixture.ConfigMap("b", `"2"`, "depends_on = [kubernetes_config_map.a]")+fixture.ConfigMap("c", `"3"`,
		"depends_on = [kubernetes_config_map.b]"))
	p.Init()
	p.Terraform("plan", "-out=saved").WantCode(0)
	p.Setenv("TFMEND_RETRIES", retries)
	p.Setenv("TFMEND_REFRESH_COMMAND", k.RenewManually())
	return harness.Trial{Project: p, Servers: []harness.Server{k}, Args: []string{"apply", "saved"}, Expire: func() {
		for _, n := range expiries {
			k.ExpireAt(stack.Nth(n, stack.Call(http.MethodPost, "/configmaps")))
		}
	}}, k
}

func TestThreeExpiriesEndAsAnUnbrokenApply(t *testing.T) {
	t.Parallel()
	// The state's Secret and Lease are written more often, and hold its serial.
	harness.Oracle(func() harness.Trial {
		trial, _ := chainOfThree(t, "3", 1, 3, 5)
		return trial
	}, "secrets", "leases").WantApplies(4)
}

func TestRetriesStopWithoutProgress(t *testing.T) {
	t.Parallel()
	trial, k := chainOfThree(t, "10", 2, 3)
	trial.Mended().WantCode(1).WantApplies(2).WantMessage("finished no change")
	fixture.WantEqual(t, "ConfigMaps", k.Names("configmaps"), []string{"a"})
	fixture.WantEqual(t, "errored.tfstate is left", trial.Exists("errored.tfstate"), false)
}

func TestNoRetriesStillMendsAndRescues(t *testing.T) {
	t.Parallel()
	s := fixture.Scenario{Project: harness.New(t, stack.Terraform), Variant: fixture.Variant{Program: stack.Terraform}, T: t}
	k := s.RemoteState()
	s.Connect(k, stack.Helm)
	s.Write("main.tf", harness.HelmRelease)
	s.Init()
	s.Deploy()
	s.Setenv("TFMEND_REFRESH_COMMAND", k.RenewManually())
	s.Setenv("TFMEND_RETRIES", "11")
	s.Mend("apply", "-auto-approve").WantCode(1).WantApplies(0).WantMessage("TFMEND_RETRIES", "0 to 10")

	s.Setenv("TFMEND_RETRIES", "0")
	k.ExpireAt(stack.Nth(1, fixture.HelmUpgrade))
	s.Mend("apply", "-auto-approve", "-var=value=new").WantCode(1).WantApplies(1).
		WantMessage("pushed errored.tfstate", "released", "helm_release.app", "TFMEND_RETRIES is 0")
	fixture.WantEqual(t, "the next plan, which needs the lock", s.Pending("-var=value=new"),
		fixture.Changes{"helm_release.app": "update"})
}
