//go:build unix

package retry

import (
	"cmp"
	"fmt"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// In each case something changes while a step fails once, so that finishing would not give what an unbroken apply does.
func TestResumeStopsRatherThanMixTwoValues(t *testing.T) {
	const upstream = `{"version": 4, "serial": 1, "lineage": "l", "outputs": {"keys": {"type": ["set", "string"], "value": %s}}}`
	const config = `
variable "db_password" { default = "approved" }
locals { nonce = uuid() }
data "terraform_remote_state" "up" {
  backend = "local"
  config  = { path = "up.json" }
}
resource "terraform_data" "first" { input = [local.nonce, var.db_password] }
resource "terraform_data" "busy" {
  depends_on = [terraform_data.first]
  provisioner "local-exec" { command = "test -f once || { touch once; cp next.json up.json; cat answer; exit 1; }" }
}
resource "terraform_data" "last" {
  depends_on = [terraform_data.busy]
  input      = %s
}
`
	for name, c := range map[string]struct{ input, more, want string }{
		"a module's keys": {more: "module \"m\" {\n source = \"./m\"\n for_each = data.terraform_remote_state.up.outputs.keys\n}", want: "up has changed"},
		"a renewed value, through a read": {input: "data.terraform_remote_state.late.outputs", want: "reads a renewed value", more: `data "terraform_remote_state" "late" {
  backend  = "local"
  config   = { path = "up.json" }
  defaults = { p = var.db_password, at = terraform_data.busy.id }
}`},
		"a file":                       {input: `file("${path.module}/up.json")`, want: "up.json has changed"},
		"a file that a template reads": {input: `templatefile("outer.tftpl", {})`, want: "reads a file"},
		"a template that calls uuid()": {input: "local.rendered", want: "local.rendered", more: `
locals { rendered = templatefile("nonce.tftpl", {}) }
resource "terraform_data" "early" { input = local.rendered }`},
		"an output": {more: `output "nonce" { value = local.nonce }`, want: "another value"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := fixture.NewBusyProject(t, 0, fixture.BusyRule)
			s.Write("main.tf", fmt.Sprintf(config, cmp.Or(c.input, "1"))+c.more)
			s.Write("m/main.tf", "")
			s.Write("outer.tftpl", `${file("up.json")}`)
			s.Write("nonce.tftpl", "${uuid()}")
			s.Write("up.json", fmt.Sprintf(upstream, `["a", "b"]`))
			s.Write("next.json", fmt.Sprintf(upstream, `["a"]`))
			s.Setenv("TFMEND_REFRESH_COMMAND", "echo TF_VAR_db_password=renewed")
			s.Init()
			stop := s.Mend("apply", "-auto-approve").WantCode(1).WantApplies(1).WantMessage(c.want)
			fixture.WantEqual(t, "the last step in the next plan", s.Pending()["terraform_data.last"], "create")
			s.Follow(stop, "To go on")
			fixture.WantEqual(t, "the last step after the stop's command", s.State().Instances["terraform_data.last"].Attributes != nil, true)
		})
	}
}

func TestResumePrintsNoOutrankedVariable(t *testing.T) {
	t.Parallel()
	s := fixture.NewBusyProject(t, 2, fixture.BusyRule)
	s.Write("variables.tf", `variable "token" {}`)
	s.Setenv("TF_VAR_token", "first-secret")
	s.Write("terraform.tfvars", `token = "second-secret"`)
	s.Mend("apply", "-auto-approve").WantCode(0).WantApplies(2).WantHidden("first-secret", "second-secret")
}

func TestResumeKeepsAReplacementBehindAFalselyGoneRelease(t *testing.T) {
	t.Parallel()
	s := fixture.Scenario{Project: harness.New(t, stack.Terraform), T: t}
	k := s.Cluster()
	s.Connect(k, stack.Helm3)
	s.Write("main.tf", harness.HelmSyntax(stack.Helm3, harness.HelmRelease)+`
resource "terraform_data" "job" {
  depends_on = [helm_release.app]
  lifecycle { create_before_destroy = true }
  provisioner "local-exec" { command = "echo >>job.runs" }
}`)
	s.Deploy()
	s.Setenv("TFMEND_REFRESH_COMMAND", k.RenewManually())
	k.Expire()
	s.Mend("apply", "-auto-approve", "-replace=terraform_data.job").WantCode(0).WantApplies(2)
	fixture.WantEqual(t, "runs of the job", s.Runs("job"), 2)
}

// A colleague's apply ends between tfmend's reading the state and Terraform's getting the lock.
func TestUpdateThatAnOlderStateHidesIsNotCalledDone(t *testing.T) {
	t.Parallel()
	s := fixture.Scenario{Project: harness.New(t, stack.Terraform), T: t}
	k := s.Cluster()
	s.Connect(k, stack.Helm)
	s.Write("main.tf", harness.HelmRelease)
	s.Deploy()
	before := s.State().Raw
	s.Deploy("-var=value=theirs")
	s.Write("theirs.json", s.State().Raw)
	s.Write("terraform.tfstate", before)
	s.UseTerraform(s.WriteScript("../waits", `[ "$1" = apply ] && [ -f theirs.json ] && mv theirs.json terraform.tfstate
exec '`+harness.Path(t, stack.Terraform)+`' "$@"`))

	k.ExpireAt(fixture.HelmUpgrade)
	s.Mend("apply", "-auto-approve").WantCode(1).WantMessage("helm_release.app", "no longer as it was")
	fixture.WantEqual(t, "the value in the cluster", k.HelmValue(), "theirs")
}
