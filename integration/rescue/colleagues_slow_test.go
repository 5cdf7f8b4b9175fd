//go:build unix && faults

package rescue

import (
	"syscall"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/stack"
)

// The stranded run has updated the only resource, so a change at that address is no sign of a colleague.
func TestRescueKeepsAColleaguesDestroy(t *testing.T) {
	t.Parallel()
	o := fixture.NewOnBackend(t, stack.Terraform, fixture.OnHTTP, `resource "terraform_data" "shared" { input = "old" }`)
	o.Deploy()
	o.Write("main.tf", `resource "terraform_data" "shared" { input = "new" }`+
		fixture.After("terraform_data.shared", fixture.PausedStep("once")))
	o.Unsetenv("TFMEND_REFRESH_COMMAND")
	apply := o.ApplyUntilPaused()
	o.Expire()
	apply.SignalGroup(syscall.SIGINT)
	apply.Wait().WantCode(1)
	o.SignIn()
	o.Colleague().Terraform("destroy", "-auto-approve", "-lock=false").WantCode(0)

	o.Tfmend("mend", "rescue", "-auto-approve").WantCode(1).WantMessage("terraform_data.shared", "is kept")
	fixture.WantEqual(t, "objects in the state", len(o.State().Addresses()), 0)
}

// The record of a run that lost only its lock says nothing of a file that another run left.
func TestMendRescueDoesNotOverlookAFileBesideALock(t *testing.T) {
	t.Parallel()
	o := fixture.NewOnBackend(t, stack.Terraform, fixture.OnHTTP, `resource "terraform_data" "a" {}`)
	o.Unsetenv("TFMEND_REFRESH_COMMAND")
	apply := o.Start(o.TfmendCommand("apply"))
	apply.Await(fixture.ApprovalPrompt)
	o.Expire()
	apply.Type("no\n")
	apply.Wait().WantCode(1)
	o.SignIn()
	o.Write("errored.tfstate", `{"version": 4, "serial": 3, "lineage": "other"}`)

	o.Tfmend("mend", "rescue", "-dry-run").WantCode(1).WantOutput("Would release").WantMessage("no record")
	o.Tfmend("mend", "rescue", "-auto-approve").WantCode(1).WantMessage("released", "no record", "is kept")
	o.Terraform("plan").WantCode(0) // it needs the lock
}
