//go:build unix

package retry

import (
	"encoding/base64"
	"net/http"
	"os"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func TestExpiryBetweenPlanAndApply(t *testing.T) {
	fixture.InEveryVariant(t, fixture.AllVersions, func(t *testing.T, s fixture.Scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Helm)
		s.Write("main.tf", harness.HelmRelease+fixture.CountedStep("stamp", fixture.EveryTime)+
			`output "revision" { value = helm_release.app.metadata[0].revision }`)
		s.Deploy()
		if s.ShowsPlainFailure() {
			fixture.ShowLostUpdate(s, k, func() func() { return k.ExpireAt(stack.Any) })
		}

		s.Mend("plan", "-out=saved", "-var=value=new").WantCode(0).WantSilence()
		expired := k.Token()
		k.Expire()
		s.Mend("apply", "saved").WantCode(0).WantApplies(2).WantMessage("helm_release.app").WantHidden(expired, k.Token())

		fixture.WantEqual(t, "the value in the cluster", k.HelmValue(), "new")
		fixture.WantEqual(t, "runs of the timestamp step", s.Runs("stamp"), 2)
		fixture.WantEqual(t, "the output", string(s.State().Outputs["revision"].Value), "2")
		fixture.WantEqual(t, "the next plan", s.Pending("-var=value=new"), fixture.Changes{"terraform_data.stamp": "replace"})
	})
}

func TestExpiryDuringAutoApprove(t *testing.T) {
	fixture.InVariants(t, fixture.AllVersions, func(t *testing.T, s fixture.Scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Helm)
		s.Write("main.tf", helmReleaseAfter("terraform_data.migrate")+
			fixture.CountedStep("migrate", "var.value")+fixture.CountedStep("stamp", fixture.EveryTime))
		s.Deploy()

		k.ExpireAt(fixture.HelmUpgrade)
		s.Mend("apply", "-auto-approve", "-var=value=new").WantCode(0).WantApplies(2).WantMessage("helm_release.app")

		fixture.WantEqual(t, "the value in the cluster", k.HelmValue(), "new")
		fixture.WantEqual(t, "runs of the step before the release", s.Runs("migrate"), 2)
		fixture.WantEqual(t, "runs of the timestamp step", s.Runs("stamp"), 2)
		fixture.WantEqual(t, "the next plan", s.Pending("-var=value=new"), fixture.Changes{"terraform_data.stamp": "replace"})
	})
}

func TestExpiryBeforeSavedDestroy(t *testing.T) {
	fixture.InVariants(t, fixture.AllVersions, func(t *testing.T, s fixture.Scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Helm)
		s.Write("main.tf", harness.HelmRelease+fixture.CountedStep("other", "1"))
		s.Deploy()
		if s.ShowsPlainFailure() {
			s.SavePlan("-destroy", "-target=helm_release.app")
			k.Expire()
			s.Terraform("apply", "saved").WantCode(1).WantOutput("provide credentials")
		}

		s.SavePlan("-destroy")
		k.Expire()
		s.Mend("apply", "saved").WantCode(0).WantApplies(2).WantMessage()

		fixture.WantEqual(t, "ConfigMaps in the cluster", k.Names("configmaps"), nil)
		fixture.WantEqual(t, "the state", s.State().Addresses(), nil)
	})
}

func TestExpiryDuringPlan(t *testing.T) {
	fixture.InEveryVariant(t, fixture.BothFormats, func(t *testing.T, s fixture.Scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Helm)
		s.Write("main.tf", harness.HelmRelease)
		s.Deploy()

		k.ExpireAt(stack.Any)
		plan := s.Mend("plan", "-detailed-exitcode", "-out=saved", "-var=value=new").WantCode(2).WantApplies(0).WantMessage()
		fixture.WantEqual(t, "plans", plan.Calls.Count("plan"), 2)

		s.Mend("apply", "saved").WantCode(0).WantApplies(1).WantSilence()
		fixture.WantEqual(t, "the value in the cluster", k.HelmValue(), "new")
	})
}

func TestResumeFromThePlanFileAlone(t *testing.T) {
	fixture.InVariants(t, fixture.AllVersions, func(t *testing.T, planner fixture.Scenario) {
		k := planner.Cluster()
		planner.Connect(k, stack.Kubernetes)
		planner.Write("main.tf", `
variable "value" { default = "old" }
variable "limits" {
  type    = object({ big = number, text = list(string) })
  default = { big = 1, text = [] }
}
`+fixture.ConfigMap("updated", `"${var.value} ${jsonencode(var.limits)}"`, "")+
			fixture.ConfigMap("replaced", `"same"`, "")+fixture.ConfigMap("untargeted", "var.value", ""))
		planner.Deploy()
		uid := k.Get("configmaps", "replaced").Metadata.UID

		// Another runner has the checkout and the state, and gets only the plan.
		applier := fixture.Scenario{Project: harness.New(t, planner.Program), Variant: planner.Variant, T: t}
		if err := os.CopyFS(applier.Dir, os.DirFS(planner.Dir)); err != nil {
			t.Fatal(err)
		}
		planner.Setenv("TF_VAR_limits", `{ big = 12345678901234567890123, text = ["$${x}", "\"q\""] }`)
		planner.Mend("plan", "-out=saved", "-var=value=new", "-replace=kubernetes_config_map.replaced",
			"-target=kubernetes_config_map.updated", "-target=kubernetes_config_map.replaced").WantCode(0)
		applier.Write("saved", planner.Read("saved"))
		applier.Setenv("TFMEND_SKIP", "token-relay")

		k.Expire()
		applier.Mend("apply", "saved").WantCode(0).WantApplies(2)

		fixture.WantEqual(t, "the variables", k.Value("updated"), `new {"big":12345678901234567890123,"text":["${x}","\"q\""]}`)
		fixture.WantEqual(t, "the untargeted value", k.Value("untargeted"), "old")
		if k.Get("configmaps", "replaced").Metadata.UID == uid {
			t.Error("-replace was dropped")
		}
	})
}

func TestResumeKeepsEphemeralVariables(t *testing.T) {
	fixture.InVariants(t, fixture.WithIdentities, func(t *testing.T, s fixture.Scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Kubernetes)
		s.Write("main.tf", `
variable "user" {
  ephemeral = true
  default   = "the default"
}
variable "password" {
  ephemeral = true
  default   = "the default"
}
resource "kubernetes_secret_v1" "login" {
  metadata {
    name      = "login"
    namespace = local.namespace
  }
  data_wo          = { login = "${var.user}:${var.password}" }
  data_wo_revision = 1
}
`)
		s.Setenv("TF_VAR_password", "while-planning")
		s.SavePlan("-var=user=planner")
		k.Expire()
		s.Setenv("TF_VAR_password", "while-applying")
		s.Mend("apply", "-var=user=applier", "saved").WantCode(0).WantApplies(2).WantHidden("while-applying")

		fixture.WantEqual(t, "the Secret", k.Get("secrets", "login").Data["login"],
			base64.StdEncoding.EncodeToString([]byte("applier:while-applying")))
	})
}

func TestResumeKeepsTriggeredReplacement(t *testing.T) {
	fixture.WithEachApproval(t, fixture.BothFormats, func(t *testing.T, s fixture.Scenario, approve fixture.Approval) {
		k := s.Cluster()
		s.Connect(k, stack.Kubernetes)
		// Without create_before_destroy the failing delete would come first, and
		// the trigger would stay pending with it.
		s.Write("main.tf", `
variable "value" { default = "old" }
resource "terraform_data" "trigger" { input = var.value }
resource "kubernetes_config_map" "follower" {
  metadata {
    name      = "follower-${var.value}"
    namespace = local.namespace
  }
  lifecycle {
    ignore_changes        = [metadata[0].name]
    create_before_destroy = true
    replace_triggered_by  = [terraform_data.trigger]
  }
}
`)
		s.Deploy()
		original := k.Names("configmaps")[0]

		if s.ShowsPlainFailure() {
			k.ExpireAt(stack.Write("/configmaps"))
			s.Terraform("apply", "-auto-approve", "-var=value=lost").WantCode(1)
			fixture.WantEqual(t, "plain Terraform's next plan", s.Pending("-var=value=lost"), nil)
		}

		k.ExpireAt(stack.Write("/configmaps"))
		s.Mend("apply", approve(s, "-var=value=new")...).WantCode(0).WantApplies(2)

		if names := k.Names("configmaps"); len(names) != 1 || names[0] == original {
			t.Errorf("the ConfigMaps are %q, want one that replaces %s", names, original)
		}
		fixture.WantEqual(t, "the next plan", s.Pending("-var=value=new"), nil)
	})
}

func TestExpiryWhileAwaitingPod(t *testing.T) {
	fixture.WithEachApproval(t, fixture.BothFormats, func(t *testing.T, s fixture.Scenario, approve fixture.Approval) {
		k := s.Cluster()
		s.Connect(k, stack.Kubernetes)
		s.Write("main.tf", fixture.Patiently(harness.StuckPod))
		k.StartPods()
		awaitingPod := stack.Call(http.MethodGet, "/pods/stuck")

		if s.ShowsPlainFailure() {
			k.ExpireAt(awaitingPod)
			s.Terraform("apply", "-auto-approve").WantCode(1)
			if pod := s.State().Instances["kubernetes_pod.stuck"]; !pod.Tainted() || !pod.NullIdentity() {
				t.Errorf("plain Terraform left the pod with status %q and identity %v", pod.Status, pod.Identity)
			}
			k.Delete("pods", "stuck")
			s.Remove("terraform.tfstate")
		}

		k.ExpireAt(awaitingPod)
		s.Mend("apply", approve(s)...).WantCode(0).WantApplies(2).WantMessage("kubernetes_pod.stuck")

		fixture.WantEqual(t, "pods", k.Names("pods"), []string{"stuck"})
		fixture.WantEqual(t, "the next plan", s.Pending(), nil)
	})
}

func TestResumeIgnoresDriftElsewhere(t *testing.T) {
	fixture.InVariants(t, fixture.BothFormats, func(t *testing.T, s fixture.Scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Kubernetes)
		s.Write("main.tf", `variable "value" { default = "old" }`+
			fixture.ConfigMap("planned", "var.value", "")+fixture.ConfigMap("other", `"declared"`, ""))
		s.Deploy()

		s.SavePlan("-var=value=new")
		k.Patch("configmaps", "other", stack.Object{Data: map[string]string{"value": "drifted"}})
		k.Expire()
		s.Mend("apply", "saved").WantCode(0).WantApplies(2)

		fixture.WantEqual(t, "the planned value", k.Value("planned"), "new")
		fixture.WantEqual(t, "the drifted value", k.Value("other"), "drifted")
		fixture.WantEqual(t, "the next plan", s.Pending("-var=value=new"), fixture.Changes{"kubernetes_config_map.other": "update"})
	})
}

func TestInteractiveRetryAsksAgain(t *testing.T) {
	fixture.InVariants(t, []fixture.Variant{{Program: stack.Terraform}}, func(t *testing.T, s fixture.Scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Helm)
		s.Write("main.tf", harness.HelmRelease)
		s.Deploy()
		applyAndAnswer := func(second string) harness.Result {
			k.ExpireAt(fixture.HelmUpgrade)
			apply := s.StartOnTerminal(s.TfmendCommand("apply", "-var=value=new"), 100)
			apply.Await(fixture.ApprovalPrompt)
			apply.Type("yes\n")
			apply.AwaitNth(2, fixture.ApprovalPrompt)
			apply.Type(second + "\n")
			return apply.Wait()
		}

		applyAndAnswer("no").WantCode(1)
		fixture.WantEqual(t, "the value after declining", k.HelmValue(), "old")

		applyAndAnswer("yes").WantCode(0)
		fixture.WantEqual(t, "the value after approving", k.HelmValue(), "new")
	})
}

// The backend fails before Terraform has stored what the plan's refresh found.
func TestResumeCorrectsTheDriftThatWasApproved(t *testing.T) {
	fixture.InVariants(t, fixture.TextOnly, func(t *testing.T, s fixture.Scenario) {
		k := s.RemoteState()
		s.Connect(k, stack.Kubernetes)
		s.Write("main.tf", fixture.ConfigMap("edited", `"declared"`, "")+fixture.ConfigMap("deleted", `"declared"`, "")+fixture.ConfigMap("later", `"declared"`, ""))
		s.Init()
		s.Deploy()
		drift := stack.Object{Data: map[string]string{"value": "drifted"}}
		k.Patch("configmaps", "edited", drift)
		k.Delete("configmaps", "deleted")
		s.SavePlan()
		k.Patch("configmaps", "later", drift)

		s.Setenv("TFMEND_REFRESH_COMMAND", k.RenewManually())
		k.Expire()
		s.Mend("apply", "saved").WantCode(0).WantApplies(2)

		fixture.WantEqual(t, "the values", []string{k.Value("edited"), k.Value("deleted"), k.Value("later")}, []string{"declared", "declared", "drifted"})
	})
}

func TestInteractiveRetryAndVariables(t *testing.T) {
	fixture.InVariants(t, fixture.TextOnly, func(t *testing.T, s fixture.Scenario) {
		s.Write(".tfmend.hcl", `rule "flaky" { match = "flaky" }`)
		s.Write("main.tf", `
variable "password" { sensitive = true }
resource "terraform_data" "step" {
  provisioner "local-exec" { command = "test -e once || { touch once; echo flaky; exit 1; }; env >environment" }
}
`)
		apply := s.StartOnTerminal(s.TfmendCommand("apply"), 200)
		for n, answer := range []string{"typed", "yes"} {
			apply.AwaitNth(n+1, "Enter a value")
			apply.Type(answer + "\n")
		}
		apply.Wait().WantCode(1).WantApplies(1).WantOutput("a value typed at a prompt")

		s.Remove("once")
		apply = s.StartOnTerminal(s.TfmendCommand("apply", "-var=password=hunter2"), 200)
		for n := range 2 {
			apply.AwaitNth(n+1, fixture.ApprovalPrompt)
			apply.Type("yes\n")
		}
		apply.Wait().WantCode(0).WantApplies(2)
		fixture.WantEqual(t, "the provisioner saw the value", strings.Contains(s.Read("environment"), "hunter2"), false)
	})
}

func TestResumeKeepsTheInputThatWasApproved(t *testing.T) {
	fixture.InVariants(t, fixture.AllVersions, func(t *testing.T, s fixture.Scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Helm)
		s.Write("main.tf", `data "local_sensitive_file" "input" { filename = "input.txt" }`+
			strings.Replace(harness.HelmRelease, "var.value", "data.local_sensitive_file.input.content", 1))
		s.Write("input.txt", "old")
		s.Deploy()

		s.Write("input.txt", "first-secret")
		s.SavePlan()
		s.Write("input.txt", "second-secret")
		k.Expire()
		s.Mend("apply", "saved").WantCode(0).WantApplies(2).
			WantOutput("provide credentials").WantHidden("first-secret", "second-secret")

		fixture.WantEqual(t, "the value in the cluster", k.HelmValue(), "first-secret")
	})
}

func TestResumeDoesNotRepeatStepThatReleaseNeeds(t *testing.T) {
	fixture.WithEachApproval(t, fixture.BothFormats, func(t *testing.T, s fixture.Scenario, approve fixture.Approval) {
		k := s.Cluster()
		s.Connect(k, stack.Helm)
		s.Write("main.tf", helmReleaseAfter("terraform_data.stamp")+fixture.CountedStep("stamp", fixture.EveryTime))
		s.Deploy()

		k.ExpireAt(fixture.HelmUpgrade)
		s.Mend("apply", approve(s, "-var=value=new")...).WantCode(0).WantApplies(2)

		fixture.WantEqual(t, "runs of the timestamp step", s.Runs("stamp"), 2)
		fixture.WantEqual(t, "the value in the cluster", k.HelmValue(), "new")
	})
}
