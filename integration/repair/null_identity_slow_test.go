//go:build unix && faults

package repair

import (
	"fmt"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func TestNullIdentityInRemoteWorkspaceAndModules(t *testing.T) {
	fixture.InVariants(t, fixture.BothFormats, func(t *testing.T, s fixture.Scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Kubernetes)
		s.RemoteState()
		s.Write("bystander.tf", bystander)
		s.Write("main.tf", `
module "pods" {
  source    = "./pods"
  for_each  = toset(["eu.west"])
  namespace = local.namespace
}
`)
		s.Write("pods/variables.tf", "variable \"namespace\" {}\nlocals { namespace = var.namespace }\n")
		pod := func(name, repetition string) string {
			return strings.NewReplacer(`"stuck" {`, fmt.Sprintf("%q {\n  %s", name, repetition), `"stuck"`, `"`+name+`"`).
				Replace(harness.StuckPod)
		}
		s.Init()
		s.Terraform("workspace", "new", "staging").WantCode(0)
		// Only the variable may say which workspace is meant.
		s.Remove(".terraform/environment")
		s.Setenv("TF_WORKSPACE", "staging")
		s.Setenv("TF_CLI_ARGS", "-input=false")

		checkNullIdentities(s, k, "pods/main.tf", pod("counted", "count = 1")+pod("keyed", `for_each = toset(["a.b c"])`),
			`module.pods["eu.west"].kubernetes_pod.counted[0]`,
			`module.pods["eu.west"].kubernetes_pod.keyed["a.b c"]`)

		s.Unsetenv("TF_WORKSPACE")
		fixture.WantEqual(t, "the default workspace", s.State().Addresses(), nil)
	})
}
