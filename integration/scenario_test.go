//go:build unix

// Package integration tests the built tfmend from outside, against real
// Terraform, real providers and a real Kubernetes API server.
package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// A variant is a Terraform version and an output format.
type variant struct {
	terraform stack.Program
	json      bool
}

var (
	bothFormats = []variant{{stack.Terraform, false}, {stack.Terraform, true}}
	// withIdentities leaves out the Terraform that predates them.
	withIdentities = slices.Concat(bothFormats, []variant{{stack.NewestTerraform, false}})
	allVersions    = slices.Concat(bothFormats, []variant{
		{stack.OldestTerraform, false}, {stack.OldestTerraform, true},
		{stack.NewestTerraform, false}, {stack.NewestTerraform, true},
	})
)

// A scenario is a project in one variant.
type scenario struct {
	*harness.Project
	variant
	t *testing.T
}

// inVariants runs a test once for each variant, all in parallel.
func inVariants(t *testing.T, variants []variant, test func(*testing.T, scenario)) {
	t.Parallel()
	for _, v := range variants {
		name := v.terraform.Name()
		if v.json {
			name += "-json"
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, scenario{harness.New(t, v.terraform), v, t})
		})
	}
}

// showsPlainFailure picks the variants that first show Terraform failing by
// itself. The output format makes no difference to that.
func (s scenario) showsPlainFailure() bool { return !s.json }

// mend runs tfmend in the scenario's format.
func (s scenario) mend(subcommand string, args ...string) harness.Result {
	s.t.Helper()
	if s.json {
		return s.Tfmend(append([]string{subcommand, "-json"}, args...)...).WantStream()
	}
	return s.Tfmend(append([]string{subcommand}, args...)...)
}

// deploy applies the configuration with plain Terraform.
func (s scenario) deploy(args ...string) {
	s.t.Helper()
	s.Terraform(append([]string{"apply", "-auto-approve"}, args...)...).WantCode(0)
}

// savePlan writes the plan file "saved" with plain Terraform.
func (s scenario) savePlan(args ...string) {
	s.t.Helper()
	s.Terraform(append([]string{"plan", "-out=saved"}, args...)...).WantCode(0)
}

// An approval is a way to approve a change. It returns the arguments for apply.
type approval func(s scenario, planArgs ...string) []string

func bySavedPlan(s scenario, planArgs ...string) []string {
	s.t.Helper()
	s.savePlan(planArgs...)
	return []string{"saved"}
}

func byAutoApprove(_ scenario, planArgs ...string) []string {
	return append([]string{"-auto-approve"}, planArgs...)
}

// withEachApproval is inVariants, for a saved plan and for -auto-approve.
func withEachApproval(t *testing.T, variants []variant, test func(*testing.T, scenario, approval)) {
	t.Parallel()
	for name, approve := range map[string]approval{"saved": bySavedPlan, "auto-approve": byAutoApprove} {
		t.Run(name, func(t *testing.T) {
			inVariants(t, variants, func(t *testing.T, s scenario) { test(t, s, approve) })
		})
	}
}

// helmUpgrade is the first write of a Helm upgrade, which records the new
// revision. When it fails, the release is left as it was.
var helmUpgrade = stack.Write("/secrets")

// helmReleaseAfter is harness.HelmRelease with a dependency.
func helmReleaseAfter(address string) string {
	return strings.Replace(harness.HelmRelease, "  set {", "  depends_on = ["+address+"]\n\n  set {", 1)
}

// countedStep is a resource that runs again whenever its trigger changes.
func countedStep(name, trigger string) string {
	return fmt.Sprintf(`
resource "terraform_data" %q {
  triggers_replace = %s
  provisioner "local-exec" {
    command = "echo >>%[1]s.runs"
  }
}
`, name, trigger)
}

// everyTime is a trigger that never repeats, even within one second.
const everyTime = `"${timestamp()} ${var.value}"`

// runs says how often a countedStep has run.
func (s scenario) runs(step string) int {
	s.t.Helper()
	return strings.Count(s.Read(step+".runs"), "\n")
}

// configMap is a ConfigMap whose key "value" holds an expression.
func configMap(name, value, extra string) string {
	return fmt.Sprintf(`
resource "kubernetes_config_map" %q {
  metadata {
    name      = %[1]q
    namespace = local.namespace
  }
  data = { value = %s }
  %s
}
`, name, value, extra)
}

// changes is what harness.Project.Pending returns.
type changes = map[string]string

func wantEqual[V any](t *testing.T, what string, got, want V) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
