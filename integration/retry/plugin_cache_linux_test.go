package retry

import (
	"os/exec"
	"testing"
)

// Only Linux refuses to write a program that is running.
func TestInitWaitsForAProviderInUse(t *testing.T) {
	t.Parallel()
	c := newSharedCache(t)
	c.Terraform(c.module("a"), "init").WantCode(0)
	for holder, command := range map[string]func(...string) *exec.Cmd{
		"a plan or an apply": c.TfmendCommand,
		"the command that runs terraform-provider-external": c.TerraformCommand,
	} {
		c.Write("hold", "")
		c.Remove("b")
		plan := c.Start(command("-chdir=a", "plan"))
		plan.Await("data.external.a: Reading...")
		c.Terraform(c.module("b"), "init").WantCode(1).WantOutput("text file busy")

		c.Setenv("TFMEND_OBSERVE", "1")
		c.Tfmend("-chdir=b", "init").WantCode(1).WantMessage("would run init again", "commit .terraform.lock.hcl")
		c.Unsetenv("TFMEND_OBSERVE")

		init := c.Start(c.TfmendCommand("-chdir=b", "init"))
		init.Await("waiting for " + holder)
		c.Remove("hold")
		plan.Wait().WantCode(0).WantSilence()
		init.Wait().WantCode(0).WantMessage("(plugin-cache); running init again")
		c.Terraform("-chdir=b", "plan").WantCode(0)
	}
}
