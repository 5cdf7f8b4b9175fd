//go:build unix && faults

package retry

import (
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// The tainted objects are planned by themselves, while an output reads an instance that is not made yet.
func TestTaintedInstancesAreReplacedBesideUnmadeOnes(t *testing.T) {
	programs := map[string]stack.Program{"oldest": stack.OldestTerraform, "usual": stack.Terraform, "tofu": stack.OpenTofu}
	fixture.InParallel(t, programs, func(t *testing.T, program stack.Program) {
		s := fixture.Scenario{Project: harness.New(t, program), Variant: fixture.Variant{Program: program}, T: t}
		s.Write("../.tfmend.hcl", fixture.BusyRule+`replace_tainted = ["terraform_data"]`)
		s.Write("answer", "the build server is busy\n")
		s.Write("steps/main.tf", `
variable "n" {}
locals { run = "echo >>$STEP.runs; [ $STEP != early1 -a $STEP != late0 -o $(wc -l <$STEP.runs) -ge 2 ] || { cat answer; exit 1; }" }
resource "terraform_data" "early" {
  input = { type = "string", value = "x" }
  provisioner "local-exec" { command = "STEP=early${var.n}; ${local.run}" }
}
resource "terraform_data" "late" {
  count      = 1
  input      = "made"
  depends_on = [terraform_data.early]
  provisioner "local-exec" { command = "STEP=late${var.n}; ${local.run}" }
}
output "late" { value = terraform_data.late[0].output }`)
		s.Write("main.tf", `
module "steps" {
  source = "./steps"
  count  = 2
  n      = count.index
}
output "all" { value = "${module.steps[0].late} ${module.steps[1].late}" }`)
		s.Setenv("TFMEND_RETRIES", "2") // some versions begin no late step until every early one is done
		s.Init()
		s.Mend("apply", fixture.BySavedPlan(s)...).WantCode(0).WantMessage("replacing it")
		runs := []int{s.Runs("early0"), s.Runs("early1"), s.Runs("late0"), s.Runs("late1")}
		fixture.WantEqual(t, "runs", runs, []int{1, 2, 2, 1})
		fixture.WantEqual(t, "the output is whole", strings.Contains(s.State().Raw, "made made"), true)
	})
}
