//go:build unix

package rescue

import (
	"strings"
	"syscall"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// A colleague updates a resource that the stranded run's plan leaves alone.
func TestRescueKeepsAColleaguesUpdate(t *testing.T) {
	t.Parallel()
	o := fixture.NewOnBackend(t, stack.Terraform, fixture.OnHTTP, `resource "terraform_data" "shared" { input = "old" }`)
	o.Deploy()
	o.Write("once.tf", fixture.PausedStep("once"))
	o.Unsetenv("TFMEND_REFRESH_COMMAND")
	apply := o.Start(o.TfmendCommand(append([]string{"apply"}, fixture.BySavedPlan(o.Scenario)...)...))
	apply.Await("paused")
	o.Expire()
	apply.SignalGroup(syscall.SIGINT)
	apply.Wait().WantCode(1)
	o.SignIn()
	c := o.Colleague()
	c.Write("main.tf", `resource "terraform_data" "shared" { input = "COLLEAGUE" }`)
	c.Terraform("apply", "-auto-approve", "-lock=false", "-target=terraform_data.shared").WantCode(0)
	// How often the interrupted run tried to save varies, and with that the reason that the refusal gives.
	o.Tfmend("mend", "rescue", "-auto-approve").WantCode(1).
		WantOutput("terraform_data.shared differs").WantMessage("cannot rescue", "errored.tfstate is kept")
	if !strings.Contains(o.Terraform("state", "pull").Stdout, "COLLEAGUE") {
		t.Error("the colleague's write is lost")
	}
}

// An older file is no reason to keep this run's lock, and a plan that was declined is not offered again.
func TestDeclinedApplyReleasesItsLockBesideAnOlderFile(t *testing.T) {
	t.Parallel()
	var backend *harness.HTTPState
	o := fixture.NewOnBackend(t, stack.Terraform, func(p *harness.Project) (func(), func() string) {
		backend = p.HTTPState()
		return fixture.ByPassword(backend)
	}, `resource "terraform_data" "a" {}`)
	o.Write("errored.tfstate", `{"version": 4, "serial": 3, "lineage": "other"}`)
	apply := o.Start(o.TfmendCommand("apply"))
	apply.Await("Enter a value")
	o.Expire()
	apply.Type("no\n")
	apply.Wait().WantCode(1).WantApplies(1).WantMessage("released")
	fixture.WantEqual(t, "the lock's holder", backend.Holder(), "")
	fixture.WantEqual(t, "the older file is kept", o.Exists("errored.tfstate"), true)
}
