//go:build unix && faults

package retry

import (
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func TestCoderWorkspaceStuckOnNullIdentity(t *testing.T) {
	t.Parallel()
	const pod = "kubernetes_pod.stuck[0]"
	template := fixture.ConfigMap("disk", "local.size", "") +
		strings.Replace(harness.StuckPod, "  metadata {", "  count = local.start_count\n  metadata {", 1)

	for transition, want := range map[string]struct{ pods, disks, state []string }{
		"start":   {[]string{"stuck"}, []string{"disk"}, []string{"kubernetes_config_map.disk", pod}},
		"stop":    {nil, []string{"disk"}, []string{"kubernetes_config_map.disk"}},
		"destroy": {},
	} {
		t.Run(transition, func(t *testing.T) {
			t.Parallel()
			w, k := fixture.NewCoderWorkspace(t, template, stack.Kubernetes)
			plain := w.Prepare(harness.Path(t, stack.Terraform), "start")
			plain.Shortcut().WantCode(1)
			plain.Transition = transition
			plain.Plan().WantCode(1).WantOutput(fixture.IdentityError)

			k.StartPods()
			w.Write("main.tf", fixture.Patiently(template))
			plan, apply := w.Prepare(fixture.LinkAsTerraform(t), transition).PlanAndApply(func() {})
			plan.WantMessage(pod)
			apply.WantApplies(1).WantSilence()

			state := w.ParseState(w.StoredState)
			fixture.WantEqual(t, "pods", k.Names("pods"), want.pods)
			fixture.WantEqual(t, "disks", k.Names("configmaps"), want.disks)
			fixture.WantEqual(t, "the state", state.Addresses(), want.state)
			if i := state.Instances[pod]; i.Tainted() || i.NullIdentity() {
				t.Errorf("the pod is still damaged in the state: %+v", i)
			}
		})
	}
}
