//go:build unix

package integration

import (
	"strings"
	"syscall"
	"testing"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// A colleague updates a resource that the stranded run's plan leaves alone.
func TestRescueKeepsAColleaguesUpdate(t *testing.T) {
	t.Parallel()
	o := newOnBackend(t, stack.Terraform, onHTTP, `resource "terraform_data" "shared" { input = "old" }`)
	o.deploy()
	o.Write("once.tf", pausedStep("once"))
	o.Unsetenv("TFMEND_REFRESH_COMMAND")
	apply := o.Start(o.TfmendCommand(append([]string{"apply"}, bySavedPlan(o.scenario)...)...))
	apply.Await("paused")
	o.expire()
	apply.SignalGroup(syscall.SIGINT)
	apply.Wait().WantCode(1)
	o.signIn()
	c := o.colleague()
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
	o := newOnBackend(t, stack.Terraform, func(p *harness.Project) (func(), func() string) {
		backend = p.HTTPState()
		return byPassword(backend)
	}, `resource "terraform_data" "a" {}`)
	o.Write("errored.tfstate", `{"version": 4, "serial": 3, "lineage": "other"}`)
	apply := o.Start(o.TfmendCommand("apply"))
	apply.Await("Enter a value")
	o.expire()
	apply.Type("no\n")
	apply.Wait().WantCode(1).WantApplies(1).WantMessage("released")
	wantEqual(t, "the lock's holder", backend.Holder(), "")
	wantEqual(t, "the older file is kept", o.Exists("errored.tfstate"), true)
}

func TestAStageIsRescued(t *testing.T) {
	m := newMove(t, stack.Terraform, `variable "value" { default = "old" }`+configMap("settings", "var.value", ""))
	s := m.HTTPState()
	m.Init("-force-copy")
	m.Write("pause.tf", pausedStep("once"))
	m.Write("../pw", s.Password())
	m.Setenv("TFMEND_REFRESH_COMMAND", `echo TF_HTTP_PASSWORD=$(cat ../pw)`)
	m.Setenv("TFMEND_CLUSTER_CHANGE", "stage")
	a := m.Start(m.TfmendCommand("apply", "-auto-approve", "-var=size=2"))
	a.Await("paused")
	s.Expire()
	m.Write("../pw", s.Password())
	m.Write("once.go", "")
	a.Wait().WantCode(1).WantMessage("pushed errored.tfstate", "the next apply goes on")
	if m.Exists("errored.tfstate") || s.Holder() != "" {
		t.Error("the file or the lock is left")
	}
}
