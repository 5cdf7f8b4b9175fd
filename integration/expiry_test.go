//go:build unix

package integration

import (
	"encoding/base64"
	"net/http"
	"os"
	"strings"
	"testing"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// showLostUpdate lets plain Terraform fail to upgrade the release, and shows
// that it then believes the upgrade happened. It puts the state back afterwards.
func showLostUpdate(s scenario, k *harness.Cluster, sabotage func() (stop func())) {
	s.t.Helper()
	before := s.State().Raw
	s.savePlan("-var=value=lost", "-target=helm_release.app")
	stop := sabotage()
	s.Terraform("apply", "saved").WantCode(1)
	stop()
	wantEqual(s.t, "plain Terraform's next plan", s.Pending("-var=value=lost", "-target=helm_release.app"), nil)
	wantEqual(s.t, "the cluster after plain Terraform", k.HelmValue(), "old")
	s.Write("terraform.tfstate", before)
}

func TestExpiryBetweenPlanAndApply(t *testing.T) {
	inVariants(t, allVersions, func(t *testing.T, s scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Helm)
		s.Write("main.tf", harness.HelmRelease+countedStep("stamp", everyTime)+
			`output "revision" { value = helm_release.app.metadata[0].revision }`)
		s.deploy()
		if s.showsPlainFailure() {
			showLostUpdate(s, k, func() func() { return k.ExpireAt(stack.Any) })
		}

		s.mend("plan", "-out=saved", "-var=value=new").WantCode(0).WantSilence()
		expired := k.Token()
		k.Expire()
		s.mend("apply", "saved").WantCode(0).WantApplies(2).WantMessage("helm_release.app").WantHidden(expired, k.Token())

		wantEqual(t, "the value in the cluster", k.HelmValue(), "new")
		wantEqual(t, "runs of the timestamp step", s.runs("stamp"), 2)
		wantEqual(t, "the output", string(s.State().Outputs["revision"].Value), "2")
		wantEqual(t, "the next plan", s.Pending("-var=value=new"), changes{"terraform_data.stamp": "replace"})
	})
}

func TestExpiryDuringAutoApprove(t *testing.T) {
	inVariants(t, allVersions, func(t *testing.T, s scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Helm)
		s.Write("main.tf", helmReleaseAfter("terraform_data.migrate")+
			countedStep("migrate", "var.value")+countedStep("stamp", everyTime))
		s.deploy()

		k.ExpireAt(helmUpgrade)
		s.mend("apply", "-auto-approve", "-var=value=new").WantCode(0).WantApplies(2).WantMessage("helm_release.app")

		wantEqual(t, "the value in the cluster", k.HelmValue(), "new")
		wantEqual(t, "runs of the step before the release", s.runs("migrate"), 2)
		wantEqual(t, "runs of the timestamp step", s.runs("stamp"), 2)
		wantEqual(t, "the next plan", s.Pending("-var=value=new"), changes{"terraform_data.stamp": "replace"})
	})
}

func TestExpiryBeforeSavedDestroy(t *testing.T) {
	inVariants(t, allVersions, func(t *testing.T, s scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Helm)
		s.Write("main.tf", harness.HelmRelease+countedStep("other", "1"))
		s.deploy()
		if s.showsPlainFailure() {
			s.savePlan("-destroy", "-target=helm_release.app")
			k.Expire()
			s.Terraform("apply", "saved").WantCode(1).WantOutput("provide credentials")
		}

		s.savePlan("-destroy")
		k.Expire()
		s.mend("apply", "saved").WantCode(0).WantApplies(2).WantMessage()

		wantEqual(t, "ConfigMaps in the cluster", k.Names("configmaps"), nil)
		wantEqual(t, "the state", s.State().Addresses(), nil)
	})
}

func TestExpiryDuringPlan(t *testing.T) {
	inVariants(t, bothFormats, func(t *testing.T, s scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Helm)
		s.Write("main.tf", harness.HelmRelease)
		s.deploy()

		k.ExpireAt(stack.Any)
		plan := s.mend("plan", "-detailed-exitcode", "-out=saved", "-var=value=new").WantCode(2).WantApplies(0).WantMessage()
		wantEqual(t, "plans", plan.Calls.Count("plan"), 2)

		s.mend("apply", "saved").WantCode(0).WantApplies(1).WantSilence()
		wantEqual(t, "the value in the cluster", k.HelmValue(), "new")
	})
}

func TestResumeFromThePlanFileAlone(t *testing.T) {
	inVariants(t, allVersions, func(t *testing.T, planner scenario) {
		k := planner.Cluster()
		planner.Connect(k, stack.Kubernetes)
		planner.Write("main.tf", `
variable "value" { default = "old" }
variable "limits" {
  type    = object({ big = number, text = list(string) })
  default = { big = 1, text = [] }
}
`+configMap("updated", `"${var.value} ${jsonencode(var.limits)}"`, "")+
			configMap("replaced", `"same"`, "")+configMap("untargeted", "var.value", ""))
		planner.deploy()
		uid := k.Get("configmaps", "replaced").Metadata.UID

		// Another runner has the checkout and the state, and gets only the plan.
		applier := scenario{harness.New(t, planner.terraform), planner.variant, t}
		if err := os.CopyFS(applier.Dir, os.DirFS(planner.Dir)); err != nil {
			t.Fatal(err)
		}
		planner.Setenv("TF_VAR_limits", `{ big = 12345678901234567890123, text = ["$${x}", "\"q\""] }`)
		planner.mend("plan", "-out=saved", "-var=value=new", "-replace=kubernetes_config_map.replaced",
			"-target=kubernetes_config_map.updated", "-target=kubernetes_config_map.replaced").WantCode(0)
		applier.Write("saved", planner.Read("saved"))
		applier.Setenv("TFMEND_SKIP", "token-relay")

		k.Expire()
		applier.mend("apply", "saved").WantCode(0).WantApplies(2)

		wantEqual(t, "the variables", k.Value("updated"), `new {"big":12345678901234567890123,"text":["${x}","\"q\""]}`)
		wantEqual(t, "the untargeted value", k.Value("untargeted"), "old")
		if k.Get("configmaps", "replaced").Metadata.UID == uid {
			t.Error("-replace was dropped")
		}
	})
}

func TestResumeKeepsEphemeralVariables(t *testing.T) {
	inVariants(t, withIdentities, func(t *testing.T, s scenario) {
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
		s.savePlan("-var=user=planner")
		k.Expire()
		s.Setenv("TF_VAR_password", "while-applying")
		s.mend("apply", "-var=user=applier", "saved").WantCode(0).WantApplies(2).WantHidden("while-applying")

		wantEqual(t, "the Secret", k.Get("secrets", "login").Data["login"],
			base64.StdEncoding.EncodeToString([]byte("applier:while-applying")))
	})
}

func TestResumeKeepsTriggeredReplacement(t *testing.T) {
	withEachApproval(t, bothFormats, func(t *testing.T, s scenario, approve approval) {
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
		s.deploy()
		original := k.Names("configmaps")[0]

		if s.showsPlainFailure() {
			k.ExpireAt(stack.Write("/configmaps"))
			s.Terraform("apply", "-auto-approve", "-var=value=lost").WantCode(1)
			wantEqual(t, "plain Terraform's next plan", s.Pending("-var=value=lost"), nil)
		}

		k.ExpireAt(stack.Write("/configmaps"))
		s.mend("apply", approve(s, "-var=value=new")...).WantCode(0).WantApplies(2)

		if names := k.Names("configmaps"); len(names) != 1 || names[0] == original {
			t.Errorf("the ConfigMaps are %q, want one that replaces %s", names, original)
		}
		wantEqual(t, "the next plan", s.Pending("-var=value=new"), nil)
	})
}

func TestExpiryWhileAwaitingPod(t *testing.T) {
	withEachApproval(t, bothFormats, func(t *testing.T, s scenario, approve approval) {
		k := s.Cluster()
		s.Connect(k, stack.Kubernetes)
		s.Write("main.tf", patiently(harness.StuckPod))
		k.StartPods()
		awaitingPod := stack.Call(http.MethodGet, "/pods/stuck")

		if s.showsPlainFailure() {
			k.ExpireAt(awaitingPod)
			s.Terraform("apply", "-auto-approve").WantCode(1)
			if pod := s.State().Instances["kubernetes_pod.stuck"]; !pod.Tainted() || !pod.NullIdentity() {
				t.Errorf("plain Terraform left the pod with status %q and identity %v", pod.Status, pod.Identity)
			}
			k.Delete("pods", "stuck")
			s.Remove("terraform.tfstate")
		}

		k.ExpireAt(awaitingPod)
		s.mend("apply", approve(s)...).WantCode(0).WantApplies(2).WantMessage("kubernetes_pod.stuck")

		wantEqual(t, "pods", k.Names("pods"), []string{"stuck"})
		wantEqual(t, "the next plan", s.Pending(), nil)
	})
}

func TestResumeIgnoresDriftElsewhere(t *testing.T) {
	inVariants(t, bothFormats, func(t *testing.T, s scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Kubernetes)
		s.Write("main.tf", `variable "value" { default = "old" }`+
			configMap("planned", "var.value", "")+configMap("other", `"declared"`, ""))
		s.deploy()

		s.savePlan("-var=value=new")
		k.Patch("configmaps", "other", stack.Object{Data: map[string]string{"value": "drifted"}})
		k.Expire()
		s.mend("apply", "saved").WantCode(0).WantApplies(2)

		wantEqual(t, "the planned value", k.Value("planned"), "new")
		wantEqual(t, "the drifted value", k.Value("other"), "drifted")
		wantEqual(t, "the next plan", s.Pending("-var=value=new"), changes{"kubernetes_config_map.other": "update"})
	})
}

func TestInteractiveRetryAsksAgain(t *testing.T) {
	inVariants(t, []variant{{terraform: stack.Terraform}}, func(t *testing.T, s scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Helm)
		s.Write("main.tf", harness.HelmRelease)
		s.deploy()
		applyAndAnswer := func(second string) harness.Result {
			k.ExpireAt(helmUpgrade)
			apply := s.StartOnTerminal(s.TfmendCommand("apply", "-var=value=new"), 100)
			apply.Await(approvalPrompt)
			apply.Type("yes\n")
			apply.AwaitNth(2, approvalPrompt)
			apply.Type(second + "\n")
			return apply.Wait()
		}

		applyAndAnswer("no").WantCode(1)
		wantEqual(t, "the value after declining", k.HelmValue(), "old")

		applyAndAnswer("yes").WantCode(0)
		wantEqual(t, "the value after approving", k.HelmValue(), "new")
	})
}

// The backend fails before Terraform has stored what the plan's refresh found.
func TestResumeCorrectsTheDriftThatWasApproved(t *testing.T) {
	inVariants(t, textOnly, func(t *testing.T, s scenario) {
		k := s.RemoteState()
		s.Connect(k, stack.Kubernetes)
		s.Write("main.tf", configMap("edited", `"declared"`, "")+configMap("deleted", `"declared"`, "")+configMap("later", `"declared"`, ""))
		s.Init()
		s.deploy()
		drift := stack.Object{Data: map[string]string{"value": "drifted"}}
		k.Patch("configmaps", "edited", drift)
		k.Delete("configmaps", "deleted")
		s.savePlan()
		k.Patch("configmaps", "later", drift)

		s.Setenv("TFMEND_REFRESH_COMMAND", k.RenewManually())
		k.Expire()
		s.mend("apply", "saved").WantCode(0).WantApplies(2)

		wantEqual(t, "the values", []string{k.Value("edited"), k.Value("deleted"), k.Value("later")}, []string{"declared", "declared", "drifted"})
	})
}

func TestInteractiveRetryAndVariables(t *testing.T) {
	inVariants(t, textOnly, func(t *testing.T, s scenario) {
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
			apply.AwaitNth(n+1, approvalPrompt)
			apply.Type("yes\n")
		}
		apply.Wait().WantCode(0).WantApplies(2)
		wantEqual(t, "the provisioner saw the value", strings.Contains(s.Read("environment"), "hunter2"), false)
	})
}

func TestResumeKeepsTheInputThatWasApproved(t *testing.T) {
	inVariants(t, allVersions, func(t *testing.T, s scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Helm)
		s.Write("main.tf", `data "local_sensitive_file" "input" { filename = "input.txt" }`+
			strings.Replace(harness.HelmRelease, "var.value", "data.local_sensitive_file.input.content", 1))
		s.Write("input.txt", "old")
		s.deploy()

		s.Write("input.txt", "first-secret")
		s.savePlan()
		s.Write("input.txt", "second-secret")
		k.Expire()
		s.mend("apply", "saved").WantCode(0).WantApplies(2).
			WantOutput("provide credentials").WantHidden("first-secret", "second-secret")

		wantEqual(t, "the value in the cluster", k.HelmValue(), "first-secret")
	})
}

func TestResumeDoesNotRepeatStepThatReleaseNeeds(t *testing.T) {
	withEachApproval(t, bothFormats, func(t *testing.T, s scenario, approve approval) {
		k := s.Cluster()
		s.Connect(k, stack.Helm)
		s.Write("main.tf", helmReleaseAfter("terraform_data.stamp")+countedStep("stamp", everyTime))
		s.deploy()

		k.ExpireAt(helmUpgrade)
		s.mend("apply", approve(s, "-var=value=new")...).WantCode(0).WantApplies(2)

		wantEqual(t, "runs of the timestamp step", s.runs("stamp"), 2)
		wantEqual(t, "the value in the cluster", k.HelmValue(), "new")
	})
}
