//go:build unix && faults

package retry

import (
	"fmt"
	"net/http"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

var everyProgram = []stack.Program{stack.OldestTerraform, stack.Terraform, stack.NewestTerraform, stack.OpenTofu}

func TestEveryFeatureResumesFromEveryCut(t *testing.T) {
	cuts := map[string]fixture.Cut{
		"before-the-gate": beforeTheGate,
		"after-the-gate":  afterTheGate,
		"deferred-read":   atTheDeferredRead,
		"last-update":     fixture.JustAfter(http.MethodPatch, "configmaps/late"),
	}
	cases := map[string]gateCut{}
	for _, program := range everyProgram {
		for name, at := range cuts {
			// Each version meets both formats, and so does each kind of approval.
			json := name == "after-the-gate" || name == "deferred-read"
			cases[fmt.Sprint(program.Name(), "-saved-", name)] = gateCut{fixture.Variant{Program: program, JSON: json}, true, at}
			cases[fmt.Sprint(program.Name(), "-auto-approve-", name)] = gateCut{fixture.Variant{Program: program, JSON: !json}, false, at}
		}
	}
	fixture.InParallel(t, cases, func(t *testing.T, c gateCut) { c.test(t) })
}

func TestDestroyResumesFromEveryCut(t *testing.T) {
	cases := map[string]gateCut{}
	for _, program := range everyProgram {
		for name, at := range map[string]fixture.Cut{
			"before": fixture.JustBefore(http.MethodDelete, "configmaps/gate"),
			"after":  fixture.JustAfter(http.MethodDelete, "configmaps/late"),
		} {
			json := name == "after"
			cases[fmt.Sprint(program.Name(), "-saved-", name)] = gateCut{fixture.Variant{Program: program, JSON: json}, true, at}
			cases[fmt.Sprint(program.Name(), "-auto-approve-", name)] = gateCut{fixture.Variant{Program: program, JSON: !json}, false, at}
		}
	}
	fixture.InParallel(t, cases, func(t *testing.T, c gateCut) {
		harness.Oracle(func() harness.Trial {
			p := c.deployed(t)
			if c.saved {
				return p.Applying(c.at, fixture.BySavedPlan(p.Scenario, "-destroy")...)
			}
			return p.Applying(c.at, "-auto-approve", "-destroy")
		}).WantApplies(2)
	})
}

func TestTargetedApplyResumesWithinItsTargets(t *testing.T) {
	fixture.InParallel(t, bothApprovals, func(t *testing.T, approve fixture.Approval) {
		run := harness.Oracle(func() harness.Trial {
			p := deployedA(t, fixture.ConfigMap("untargeted", "var.value", "")+`
output "a" { value = kubernetes_config_map.a.data.value }
output "untargeted" { value = kubernetes_config_map.untargeted.data.value }
output "value" { value = var.value }`)
			return p.Applying(beforeUpdatingA, approve(p.Scenario, fixture.ToNew, "-target=kubernetes_config_map.a")...)
		})
		fixture.WantLanded(t, run, "PATCH configmaps/a")
	})
}
