//go:build unix

package retry

import (
	"strings"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
)

// recovers shows plain Terraform failing on a scenario, and then tfmend ending
// it as if nothing had expired, with one retry.
func recovers(setUp func() harness.Trial, except ...string) harness.Run {
	setUp().Stuck()
	run := harness.Oracle(setUp, except...)
	run.WantApplies(2)
	return run
}

var bothApprovals = map[string]fixture.Approval{"saved": fixture.BySavedPlan, "auto-approve": fixture.ByAutoApprove}

// helmReleaseAfter is harness.HelmRelease with a dependency.
func helmReleaseAfter(address string) string {
	return strings.Replace(harness.HelmRelease, "  set {", "  depends_on = ["+address+"]\n\n  set {", 1)
}
