//go:build unix && faults

package sweeps

import (
	"fmt"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// A relaySweep is one command, on one Terraform, for the kubernetes provider and one other.
type relaySweep struct {
	terraform stack.Program
	provider  stack.Provider
	command   string
}

func (s relaySweep) String() string {
	return fmt.Sprintf("%s-%s-%s-%s", s.terraform.Name(), s.provider.Type, s.provider.Version, s.command)
}

// configure deploys what the command starts from. With Helm, the apply then holds one change of each kind.
func (s relaySweep) configure(p fixture.Play) (args []string) {
	if s.provider == stack.Kubectl {
		p.Write("main.tf", fixture.Manifests)
		return nil
	}
	kept := harness.HelmSyntax(s.provider, harness.HelmRelease) + fixture.ConfigMap("updated", "var.value", "") +
		fixture.ConfigMap("replaced", `"same"`, "") +
		fixture.RenamedConfigMap("swapped", `"same"`, "lifecycle { create_before_destroy = true }")
	p.Write("main.tf", kept+fixture.ConfigMap("deleted", `"same"`, "")+fixture.ConfigMap("moved", `"same"`, ""))
	if s.command == "destroy" {
		return nil
	}
	p.Deploy()
	fixture.HandMade(p.K, "imported", "same")
	p.Write("main.tf", kept+fixture.ConfigMap("created", `"same"`, "")+fixture.ConfigMap("imported", `"same"`, "")+
		p.ImportBlock("imported")+strings.Replace(fixture.ConfigMap("moved", `"same"`, ""), `"moved"`, `"arrived"`, 1)+`
moved {
  from = kubernetes_config_map.moved
  to   = kubernetes_config_map.arrived
}`)
	return []string{fixture.ToNew, "-replace=kubernetes_config_map.replaced"}
}

func (s relaySweep) setUp(t *testing.T, at fixture.Cut, parallelism string) (fixture.Play, harness.Trial) {
	p := fixture.Relayed(t, fixture.Variant{Program: s.terraform}, stack.Kubernetes, s.provider)
	args := s.configure(p)
	trial := p.Applying(at, parallelism)
	switch s.command {
	case "saved":
		trial.Args = append(trial.Args, fixture.BySavedPlan(p.Scenario, args...)...)
	case "auto-approve":
		trial.Args = append(trial.Args, fixture.ByAutoApprove(p.Scenario, args...)...)
	case "destroy":
		p.Deploy()
		trial.Args = []string{"destroy", "-auto-approve", parallelism}
	case "interactive":
		trial.Launch = func(program string) harness.Result {
			apply := p.Start(p.Command(program, append(trial.Args, args...)...))
			apply.Await("Enter a value")
			apply.Type("yes\n")
			return apply.Wait()
		}
	}
	return p, trial
}

// wantUnnoticed holds a run to the unbroken one, which also shows that no release is left pending.
func (s relaySweep) wantUnnoticed(t *testing.T, at fixture.Cut, parallelism string, unbroken harness.Outcome) (outcome string) {
	p, trial := s.setUp(t, at, parallelism)
	run := trial.Mended()
	run.WantCode(0).WantApplies(1)
	run.WantSame(unbroken, fixture.KubectlDigests...)
	switch {
	case t.Failed():
		return "failed"
	case len(p.K.Requests(stack.Expired)) == 0:
		return "no request was refused"
	}
	run.WantMessage(fixture.TokenRenewed)
	return "renewed, and ended as an unbroken run"
}

func TestRelayAtEveryRequest(t *testing.T) {
	for _, sweep := range []relaySweep{
		{stack.Terraform, stack.Helm, "saved"},
		{stack.NewestTerraform, stack.Helm3, "auto-approve"},
		{stack.OldestTerraform, stack.Helm3, "interactive"},
		{stack.OpenTofu, stack.Helm, "destroy"},
		{stack.Terraform, stack.Kubectl, "saved"},
	} {
		t.Run(sweep.String(), func(t *testing.T) {
			healthy, trial := sweep.setUp(t, nil, "-parallelism=1")
			earlier := len(healthy.K.Requests(stack.Any))
			unbroken := trial.Unbroken()
			outcomes := fixture.NewTally(t)
			for _, point := range expiryPoints(healthy.K, healthy.K.Requests(stack.Any)[earlier:]) {
				t.Run(point.String(), func(t *testing.T) {
					t.Parallel()
					outcomes.Add(sweep.wantUnnoticed(t, func(k *harness.Cluster) { point.set(k) }, point.parallelism(), unbroken))
				})
			}
		})
	}
}

// Each provider meets each Terraform and each command.
func TestRelayAfterEveryWrite(t *testing.T) {
	commands := []string{"saved", "auto-approve", "interactive", "destroy"}
	outcomes := fixture.NewTally(t)
	for i, terraform := range []stack.Program{stack.OldestTerraform, stack.Terraform, stack.NewestTerraform, stack.OpenTofu} {
		for j, provider := range []stack.Provider{stack.Helm, stack.Helm3, stack.Kubectl} {
			sweep := relaySweep{terraform, provider, commands[(i+j)%len(commands)]}
			t.Run(sweep.String(), func(t *testing.T) {
				t.Parallel()
				_, trial := sweep.setUp(t, nil, "-parallelism=1")
				outcomes.Add(sweep.wantUnnoticed(t, fixture.ExpireAfterEachWrite, "-parallelism=1", trial.Unbroken()))
			})
		}
	}
}

// No plan knows uuid(), as none knows a cluster that is not in the stored state. This takes two minutes.
func TestRelayWaitsOnlySoLongForSettingsThatStayUnknown(t *testing.T) {
	t.Parallel()
	p := fixture.Relayed(t, fixture.Usual, stack.Kubernetes)
	p.TokenFrom(`"unknown-${uuid()}"`)
	p.Write("main.tf", fixture.ConfigMap("a", `"new"`, ""))
	p.Setenv("TFMEND_RETRIES", "0")
	p.Tfmend("apply", "-auto-approve").WantCode(1).WantOutput("Unauthorized").WantMessage(fixture.TokenNotRenewed)
	fixture.WantEqual(t, "ConfigMaps", p.K.Names("configmaps"), nil)
}
