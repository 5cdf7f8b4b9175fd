//go:build unix

package commands

import (
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func TestSettingThatWouldBeIgnoredIsNamed(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	p.Write("main.tf", `resource "terraform_data" "a" {}`+"\n")
	p.Setenv("TFMEND_OBSERV", "hunter2")
	for _, args := range [][]string{{"init"}, {"plan", "-json"}, {"apply", "-auto-approve"}, {"refresh"}} {
		p.Tfmend(args...).WantCode(0).WantMessage("TFMEND_OBSERV is not a setting", "TFMEND_OBSERVE?").WantHidden("hunter2")
	}
	p.Tfmend("output", "-json").WantCode(0).WantSilence()

	p.Unsetenv("TFMEND_OBSERV")
	p.Write(".tfmend.hcl", "# ours\rskip = [\"all\"]\r")
	fixture.WantEqual(t, "plans", p.Tfmend("plan").WantCode(1).WantMessage(".tfmend.hcl", "bare CR").Calls.Count("plan"), 0)
}
