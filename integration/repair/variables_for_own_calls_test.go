//go:build unix

package repair

import (
	"net/http"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func TestOwnCallsGetTheVariablesThatLoadTheConfiguration(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.NewestTerraform)
	k := p.Cluster()
	p.Connect(k, stack.Kubernetes)
	p.HTTPState()
	p.Write("blue/main.tf", `output "name" { value = "blue" }`)
	p.Write("main.tf", `
variable "colour" {
  type  = string
  const = true
}

variable "value" { default = "old" }

module "app" {
  source = "./${var.colour}"
}
`+fixture.ConfigMap("app", `"${module.app.name} ${var.value}"`, ""))
	const colour = "-var=colour=blue"
	p.Init(colour)
	p.Terraform("state", "pull").WantCode(1).WantOutput("colour")

	healthy := p.Tfmend("apply", "-auto-approve", colour).WantCode(0).WantSilence()
	fixture.WantEqual(t, "tfmend read the state", healthy.Calls.Count("state pull"), 1)

	p.Terraform("plan", "-out=saved", colour, "-var=value=new").WantCode(0)
	k.ExpireAt(stack.Call(http.MethodPatch, "/configmaps"))
	p.Tfmend("apply", colour, "saved").WantCode(0).WantApplies(2)
	fixture.WantEqual(t, "the value in the cluster", k.Value("app"), "blue new")
}
