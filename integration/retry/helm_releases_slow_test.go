//go:build unix && faults

package retry

import (
	"net/http"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func TestFinishedUpgradeWithATimestampIsNotRepeated(t *testing.T) {
	t.Parallel()
	run := recovers(func() harness.Trial {
		p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes, stack.Helm)
		p.Write("main.tf", strings.Replace(harness.HelmRelease, "= var.value", "= "+fixture.EveryTime, 1)+
			fixture.ConfigMap("a", "var.value", fixture.DependsOn("helm_release.app")))
		p.Deploy()
		return p.Applying(fixture.JustBefore(http.MethodPatch, "configmaps/a"), "-auto-approve", fixture.ToNew)
	})
	fixture.WantEqual(t, "revisions", len(fixture.PlayOf(t, run).K.Names("secrets")), 2)
}
