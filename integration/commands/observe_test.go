//go:build unix

package commands

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// observe runs a command under TFMEND_OBSERVE, and checks that all its effects are
// Terraform's. A script around Terraform notes its exit code, and the files before
// and after it. The record must name each of the rules.
func observe(s fixture.Scenario, command string, rules ...string) harness.Result {
	t, args := s.T, strings.Fields(command)
	t.Helper()
	// The record of what a run has left is kept all the same, as `mend rescue` needs it.
	notes, list := t.TempDir(), "(cd "+s.Path("..")+" && find project home backups -type f "+
		"! -path '*/tfmend-leftovers/*' -exec cksum {} + 2>/dev/null | sort)"
	files := func() string { return s.Run(s.Command("sh", "-c", list)).WantCode(0).Stdout }
	real := harness.Path(t, s.Program)
	s.UseTerraform(s.WriteScript(notes+"/terraform", fmt.Sprintf(`[ "$1" = %s ] || exec %s "$@"
%[3]s >%[4]s/before; %[2]s "$@"; code=$?; %[3]s >%[4]s/after; printf $code >%[4]s/code; exit $code`,
		args[0], real, list, notes)))
	defer s.UseTerraform(real)
	s.Setenv("TFMEND_OBSERVE", "1")
	defer s.Unsetenv("TFMEND_OBSERVE")
	s.Setenv("TFMEND_REFRESH_COMMAND", "echo >"+notes+"/refreshed")
	defer s.Unsetenv("TFMEND_REFRESH_COMMAND")
	s.Remove("../runs.jsonl")
	recorded, before := fixture.KeepRecord(t, s.Project), files()

	r := s.Mend(args[0], args[1:]...)

	fixture.WantEqual(t, "the exit code", strconv.Itoa(r.Code), s.Read(notes+"/code"))
	fixture.WantEqual(t, "the files that Terraform found", s.Read(notes+"/before"), before)
	fixture.WantEqual(t, "the files after Terraform had ended", files(), s.Read(notes+"/after"))
	fixture.WantEqual(t, "the refresh command ran", s.Exists(notes+"/refreshed"), false)
	fixture.WantEqual(t, fmt.Sprint("calls that may write, in ", r.Calls), len(r.Calls)-r.Calls.Count("state pull"), 1)
	events := recorded()[0].Events
	for _, e := range events {
		if e.Action != "observed" && e.Action != "explained" {
			t.Errorf("the record says that tfmend acted: %v", e)
		}
	}
	for _, rule := range rules {
		if !slices.ContainsFunc(events, func(e fixture.RecordedEvent) bool { return e.Rule == rule }) {
			t.Errorf("the record lacks %s: %v\n%s", rule, events, r)
		}
		r.WantMessage(rule)
	}
	return r
}

func newObserved(t *testing.T) fixture.Scenario {
	t.Parallel()
	return fixture.Scenario{Project: harness.New(t, stack.Terraform), Variant: fixture.Variant{Program: stack.Terraform}, T: t}
}

func TestObserveIdentities(t *testing.T) {
	s := newObserved(t)
	s.Connect(s.Cluster(), stack.Kubernetes)
	s.Write("main.tf", harness.StuckPod)
	s.Terraform("apply", "-auto-approve").WantCode(1)
	observe(s, "plan", "null-identity").WantCode(1).WantOutput(fixture.IdentityError).
		WantMessage("kubernetes_pod.stuck: would repair its state", "would run plan again")

	s.Write("terraform.tfstate", strings.Replace(s.State().Raw, `"kind": null`, `"kind": "Other"`, 1))
	observe(s, "plan", "identity-changed").WantCode(1).WantOutput(fixture.IdentityError)
}

func TestObserveHelm(t *testing.T) {
	s := newObserved(t)
	k := s.Cluster()
	s.Connect(k, stack.Helm)
	s.Write("main.tf", harness.HelmRelease)
	s.Deploy()

	// The token dies once Helm has recorded the upgrade as pending.
	k.ExpireAt(stack.Write("/configmaps"))
	s.JSON = true
	observe(s, "apply -auto-approve -var=value=new", "credential-expiry", "failed-update").WantCode(1).
		WantMessage("would run TFMEND_REFRESH_COMMAND", "helm_release.app: would restore its state", "would resume the apply")

	observe(s, "apply -auto-approve -var=value=newer", "helm-pending").WantCode(1).WantMessage("helm rollback")
}

func TestObserveUnsavedState(t *testing.T) {
	s := newObserved(t)
	backend := s.HTTPState()
	s.Write("main.tf", `
resource "terraform_data" "a" {
  provisioner "local-exec" { command = "touch ../working; until [ -e ../expired ]; do sleep 0.05; done" }
}`)
	s.Init()
	go func() {
		for t.Context().Err() == nil && !s.Exists("../working") {
			time.Sleep(10 * time.Millisecond)
		}
		backend.Expire()
		_ = os.WriteFile(s.Path("../expired"), nil, 0o644) // without it the apply times out
	}()
	observe(s, "apply -auto-approve", "state-not-saved", "credential-expiry").WantCode(1).
		WantMessage("would save", "mend rescue")
	fixture.WantEqual(t, "errored.tfstate is left", s.Exists("errored.tfstate"), true)
	fixture.WantEqual(t, "the lock is held", backend.Holder() != "", true)
	fixture.WantEqual(t, "states stored", len(backend.Versions()), 0)
}

func TestObserveSuspectedExpiry(t *testing.T) {
	s := newObserved(t)
	s.Require(stack.External)
	s.Write("answer", "HTTP 401: the session is invalid")
	s.Write("main.tf", `
resource "terraform_data" "first" {}
data "external" "api" {
  program    = ["sh", "-c", "cat answer >&2; exit 1"]
  depends_on = [terraform_data.first]
}`)
	observe(s, "apply -auto-approve", "credential-suspected").WantCode(1).
		WantMessage("would run TFMEND_REFRESH_COMMAND", "would resume the apply")
}

func TestObserveDefaultSecret(t *testing.T) {
	s := newObserved(t)
	s.Connect(s.Cluster(), stack.OldKubernetes)
	s.Write("main.tf", `
resource "kubernetes_service_account" "runner" {
  metadata {
    name      = "runner"
    namespace = local.namespace
  }
  timeouts { create = "1s" }
}`)
	observe(s, "apply -auto-approve", "default-secret").WantCode(1).
		WantMessage("kubernetes_service_account.runner", "would resume")
	fixture.WantEqual(t, "the account is tainted", s.State().Instances["kubernetes_service_account.runner"].Tainted(), true)
}

func TestObserveClusterChange(t *testing.T) {
	m := fixture.NewMove(t, stack.Terraform, fixture.ConfigMap("settings", `"1"`, ""))
	m.Setenv("TFMEND_CLUSTER_CHANGE", "stage")
	observe(m.Scenario, "apply -auto-approve -var=size=2", "provider-unconfigured").WantCode(1).
		WantMessage("would look for a cluster change")
	m.WantCluster(m.Old, 1)
}

func TestObserveTeamRule(t *testing.T) {
	t.Parallel()
	s := fixture.NewBusyProject(t, 2, fixture.BusyRule)
	s.Program = stack.Terraform
	// In a Coder build, tfmend otherwise keeps the plan's variables in a file.
	s.Setenv("CODER_WORKSPACE_TRANSITION", "start")
	observe(s, "plan -out=saved").WantCode(0).WantSilence()
	s.Setenv("TFMEND_REFRESH_EVERY", "10m")
	observe(s, "apply saved", "busy").WantCode(1).
		WantMessage("now and every 10m", "terraform_data.busy", "would resume the apply")
	fixture.WantEqual(t, "runs", s.Runs("busy"), 1)
}

func TestObserveRemoteDamage(t *testing.T) {
	s := newObserved(t)
	backend := s.HTTPState()
	s.Init()
	backend.Store(fixture.DamagedState(1))
	s.Write("main.tf", `output "a" { value = 1 }`)
	observe(s, "plan -input=false -out=saved", "null-identity", "undecodable-identity").WantCode(1).
		WantMessage("would repair its state", "would run plan again")
	fixture.WantEqual(t, "the stored states", backend.Versions(), []string{fixture.DamagedState(1)})
}

// These rules' own tests make the real failures. Here a stand-in prints each error.
func TestObserveErrorsOfAStandIn(t *testing.T) {
	s := newObserved(t)
	s.UseTerraform(s.WriteScript("../failing", "cat error >&2; exit 1"))
	s.Setenv("TFMEND_OBSERVE", "1")
	for _, c := range []struct{ command, text, want string }{
		{"init", "Failed to install provider\n\nError while installing a/b v1.0.0: unexpected EOF",
			"(flaky-download); would run init again"},
		{"apply", "cannot re-use a name that is still in use", "(helm-name-in-use)"},
		{"plan", "Missing Resource Identity After Read", "(missing-identity)"},
	} {
		s.Write("error", "\nError: "+c.text+"\n\n")
		fixture.WantEqual(t, "calls", s.Tfmend(c.command).WantCode(1).WantMessage(c.want).Calls, harness.Calls{{c.command}})
	}
}
