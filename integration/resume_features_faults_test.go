//go:build unix && faults

package integration

import (
	"fmt"
	"net/http"
	"testing"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

var everyProgram = []stack.Program{stack.OldestTerraform, stack.Terraform, stack.NewestTerraform, stack.OpenTofu}

func TestEveryFeatureResumesFromEveryCut(t *testing.T) {
	cuts := map[string]cut{
		"before-the-gate": beforeTheGate,
		"after-the-gate":  afterTheGate,
		"deferred-read":   atTheDeferredRead,
		"last-update":     justAfter(http.MethodPatch, "configmaps/late"),
	}
	cases := map[string]gateCut{}
	for _, program := range everyProgram {
		for name, at := range cuts {
			// Each version meets both formats, and so does each kind of approval.
			json := name == "after-the-gate" || name == "deferred-read"
			cases[fmt.Sprint(program.Name(), "-saved-", name)] = gateCut{variant{program, json}, true, at}
			cases[fmt.Sprint(program.Name(), "-auto-approve-", name)] = gateCut{variant{program, !json}, false, at}
		}
	}
	inParallel(t, cases, func(t *testing.T, c gateCut) { c.test(t) })
}

func TestDestroyResumesFromEveryCut(t *testing.T) {
	cases := map[string]gateCut{}
	for _, program := range everyProgram {
		for name, at := range map[string]cut{
			"before": justBefore(http.MethodDelete, "configmaps/gate"),
			"after":  justAfter(http.MethodDelete, "configmaps/late"),
		} {
			json := name == "after"
			cases[fmt.Sprint(program.Name(), "-saved-", name)] = gateCut{variant{program, json}, true, at}
			cases[fmt.Sprint(program.Name(), "-auto-approve-", name)] = gateCut{variant{program, !json}, false, at}
		}
	}
	inParallel(t, cases, func(t *testing.T, c gateCut) {
		harness.Oracle(func() harness.Trial {
			p := c.deployed(t)
			if c.saved {
				return p.applying(c.at, bySavedPlan(p.scenario, "-destroy")...)
			}
			return p.applying(c.at, "-auto-approve", "-destroy")
		}).WantApplies(2)
	})
}

func TestTargetedApplyResumesWithinItsTargets(t *testing.T) {
	inParallel(t, bothApprovals, func(t *testing.T, approve approval) {
		run := harness.Oracle(func() harness.Trial {
			p := deployedA(t, configMap("untargeted", "var.value", "")+`
output "a" { value = kubernetes_config_map.a.data.value }
output "untargeted" { value = kubernetes_config_map.untargeted.data.value }
output "value" { value = var.value }`)
			return p.applying(beforeUpdatingA, approve(p.scenario, toNew, "-target=kubernetes_config_map.a")...)
		})
		wantLanded(t, run, "PATCH configmaps/a")
	})
}
