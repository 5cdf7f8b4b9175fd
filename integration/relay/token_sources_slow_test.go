//go:build unix && faults

package relay

import (
	"fmt"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/stack"
)

func TestRelayRenewsInACoderBuild(t *testing.T) {
	t.Parallel()
	w, k := fixture.NewCoderWorkspace(t, fixture.ConfigMap("disk", `"disk"`, ""), stack.Kubernetes)
	w.UseRelay()
	// Only the plan has the parameter, and without it there is no such file.
	w.Write("providers.tf", strings.Replace(w.Read("providers.tf"), fmt.Sprintf("%q", k.TokenFile()),
		fmt.Sprintf(`local.size == "small" ? %q : "missing"`, k.TokenFile()), 1))
	_, apply := w.Prepare(fixture.LinkAsTerraform(t), "start").PlanAndApply(k.Expire)
	apply.WantApplies(1).WantMessage(fixture.TokenRenewed)
	fixture.WantEqual(t, "the disk", k.Value("disk"), "disk")
}
