//go:build unix

package integration

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

const tokenRenewed = "renewed it and sent the request again (token-relay)"

// relayed is a project on a cluster, with tfmend's default settings.
func relayed(t *testing.T, v variant, providers ...stack.Provider) play {
	t.Helper()
	p := newPlay(t, v, providers...)
	p.UseRelay()
	return p
}

// neverNotices shows plain Terraform failing on a scenario, and then tfmend ending it as an unbroken run, in one apply.
func neverNotices(setUp func() harness.Trial, except ...string) harness.Run {
	setUp().Stuck()
	run := harness.Oracle(setUp, except...)
	run.WantApplies(1).WantMessage(tokenRenewed)
	return run
}

// renews checks only that tfmend gets through a trial in one apply, by renewing, and that no token shows.
func renews(t *testing.T, trial harness.Trial) harness.Run {
	t.Helper()
	run := trial.Mended()
	run.WantCode(0).WantApplies(1).WantMessage(tokenRenewed)
	for _, server := range trial.Servers {
		for _, r := range server.(*harness.Cluster).Requests(func(r stack.Request) bool { return r.Token != "" }) {
			run.WantHidden(r.Token)
		}
	}
	return run
}

// expireAfterEachWrite gives each token one write.
func expireAfterEachWrite(k *harness.Cluster) {
	k.After(stack.Write(""), func() {
		if last := k.Requests(stack.Write("")); !last[len(last)-1].Expired && !last[len(last)-1].DryRun {
			k.Expire()
		}
	})
}

// inHelmUpgrade cuts an upgrade between its pending revision and its objects.
var inHelmUpgrade = justBefore(http.MethodPatch, "configmaps/app")

func helmUpgradeTrial(t *testing.T, v variant, helm stack.Provider, approve approval) harness.Trial {
	p := relayed(t, v, helm)
	p.Write("main.tf", harness.HelmSyntax(helm, harness.HelmRelease))
	p.deploy()
	return p.applying(inHelmUpgrade, approve(p.scenario, toNew)...)
}

func TestRelayFinishesAHelmUpgradeWhoseTokenDies(t *testing.T) {
	type upgrade struct {
		variant
		helm    stack.Provider
		approve approval
	}
	inParallel(t, map[string]upgrade{
		"helm-2-saved":        {usual, stack.Helm, bySavedPlan},
		"helm-3-auto-approve": {variant{stack.NewestTerraform, true}, stack.Helm3, byAutoApprove},
		"helm-3-oldest":       {variant{stack.OldestTerraform, false}, stack.Helm3, bySavedPlan},
		"helm-2-opentofu":     {variant{stack.OpenTofu, false}, stack.Helm, byAutoApprove},
	}, func(t *testing.T, c upgrade) {
		run := neverNotices(func() harness.Trial { return helmUpgradeTrial(t, c.variant, c.helm, c.approve) })
		k := playOf(t, run).k
		wantEqual(t, "the release", k.HelmValue(), "new")
		wantEqual(t, "the new revision", k.Get("secrets", "sh.helm.release.v1.app.v2").Metadata.Labels["status"], "deployed")
		if c.json {
			run.WantStream()
		}
	})
}

// manifests has one object for kubernetes_manifest, whose wait polls, and one for the kubectl provider.
const manifests = `
resource "kubernetes_manifest" "waited" {
  manifest = {
    apiVersion = "v1"
    kind       = "ConfigMap"
    metadata   = { name = "waited", namespace = local.namespace }
    data       = { value = "ready" }
  }
  wait {
    fields = { "data[\"value\"]" = "ready" }
  }
}

resource "kubectl_manifest" "applied" {
  validate_schema = false
  yaml_body = yamlencode({
    apiVersion = "v1"
    kind       = "ConfigMap"
    metadata   = { name = "applied", namespace = local.namespace }
    data       = { value = "ready" }
  })
}
`

// kubectlDigests are hashes of the namespace's name.
var kubectlDigests = []string{"yaml_incluster", "live_manifest_incluster"}

func TestRelayOutlastsATokenForEachWrite(t *testing.T) {
	t.Parallel()
	run := neverNotices(func() harness.Trial {
		p := relayed(t, usual, stack.Kubernetes, stack.Kubectl)
		p.Write("main.tf", manifests+configMap("plain", `"ready"`, ""))
		return p.applying(expireAfterEachWrite, "-auto-approve", "-parallelism=1")
	}, kubectlDigests...)
	wantEqual(t, "ConfigMaps", playOf(t, run).k.Names("configmaps"), []string{"applied", "plain", "waited"})
	run.WantMessage(`provider "kubernetes"`, `provider "kubectl"`)
}

func TestRelayRenewsATokenThatDiesAtThePrompt(t *testing.T) {
	t.Parallel()
	neverNotices(func() harness.Trial {
		p := relayed(t, usual, stack.Kubernetes)
		p.Write("main.tf", configMap("a", `"new"`, ""))
		expire := func() {}
		trial := p.applying(func(k *harness.Cluster) { expire = func() { k.ExpireAt(stack.Any) } })
		trial.Launch = func(program string) harness.Result {
			apply := p.Start(p.Command(program, "apply"))
			apply.Await("Enter a value")
			expire()
			apply.Type("yes\n")
			return apply.Wait()
		}
		return trial
	})
}

func helm3Destroy(t *testing.T, at cut) (play, harness.Trial) {
	p := relayed(t, usual, stack.Helm3)
	p.Write("main.tf", harness.HelmSyntax(stack.Helm3, harness.HelmRelease))
	p.deploy()
	trial := p.applying(at)
	trial.Args = []string{"destroy", "-auto-approve"}
	return p, trial
}

func TestRelayUninstallsAReleaseThatHelm3WouldCallGone(t *testing.T) {
	t.Parallel()
	duringRefresh := func(k *harness.Cluster) { k.ExpireAt(stack.Any) }
	p, trial := helm3Destroy(t, duringRefresh)
	trial.Expire()
	trial.Plain().WantCode(0)
	wantEqual(t, "what plain Terraform leaves installed", p.k.Names("configmaps"), []string{"app"})

	p, trial = helm3Destroy(t, duringRefresh)
	renews(t, trial)
	wantEqual(t, "what is installed", slices.Concat(p.k.Names("configmaps"), p.k.Names("secrets")), nil)
	wantEqual(t, "the state", p.State().Addresses(), nil)
}

func TestRelayRenewsForAResourceThatHasLeftTheConfiguration(t *testing.T) {
	t.Parallel()
	p := relayed(t, usual, stack.Kubernetes)
	p.Write("main.tf", configMap("a", `"old"`, "")+configMap("b", `"old"`, dependsOn("kubernetes_config_map.a")))
	p.deploy()
	p.Write("main.tf", "")
	renews(t, p.applying(justBefore(http.MethodDelete, "configmaps/a"), "-auto-approve"))
	wantEqual(t, "ConfigMaps", p.k.Names("configmaps"), nil)
}

// The second Terraform finds the state before the move, and must not take the user's arguments for its own.
func TestRelayPlansBesideAPendingMoveAndLeavesThePlanFileAlone(t *testing.T) {
	t.Parallel()
	p := relayed(t, usual, stack.Kubernetes)
	p.Write("main.tf", valueVariable+configMap("a", "var.value", "")+`resource "terraform_data" "old" {}`)
	p.deploy()
	p.Write("main.tf", valueVariable+configMap("a", "var.value", "")+`
resource "terraform_data" "new" {}
moved {
  from = terraform_data.old
  to   = terraform_data.new
}`)
	p.savePlan(toNew)
	saved := p.Read("saved")
	p.Setenv("TF_CLI_ARGS_plan", "-out=saved")
	runs := keepRecord(t, p.Project)
	renews(t, p.applying(atOnce, "saved"))
	wantEqual(t, "the value", p.k.Value("a"), "new")
	wantEqual(t, "the plan file is as it was", p.Read("saved") == saved, true)
	recorded := runs()[0]
	wantEqual(t, "the record", fmt.Sprint(recorded.Outcome, recorded.Events), "recovered[{token-relay  renewed}]")
}

// Terraform rewrites a local state in place. Here the first two plans find half of one.
func TestRelayPlansAgainWhenItFindsHalfAState(t *testing.T) {
	t.Parallel()
	p := relayed(t, usual, stack.Kubernetes)
	p.Write("main.tf", configMap("a", `"new"`, ""))
	p.Write("half", `{"version": 4, "resou`)
	p.UseTerraform(p.WriteScript("../halving", fmt.Sprintf(`
[ "$1" != plan ] || ! { mkdir first || mkdir second; } 2>/dev/null || set -- "$@" -state=half
exec '%s' "$@"`, harness.Path(t, stack.Terraform))))
	run := renews(t, p.applying(justBefore(http.MethodPost, "configmaps/a"), "-auto-approve"))
	wantEqual(t, "plans", run.Calls.Count("plan"), 3)
	wantEqual(t, "the value", p.k.Value("a"), "new")
}

func TestRelayRunsNoProgramThatTheTokenDoesNotNeed(t *testing.T) {
	t.Parallel()
	const program = `
data "external" "counted" { program = ["sh", "-c", "echo >>counted.runs; echo {}"] }
`
	uses := configMap("a", "jsonencode(data.external.counted.result)", "")
	for config, message := range map[string]string{
		program + uses + configMap("b", `"b"`, dependsOn("terraform_data.first")) + `resource "terraform_data" "first" {}`: tokenRenewed,
		program + uses: "would run an external program again",
	} {
		p := relayed(t, usual, stack.Kubernetes, stack.External)
		p.Write("main.tf", config)
		p.Setenv("TFMEND_RETRIES", "0")
		p.savePlan()
		p.applying(atOnce, "saved").Mended().WantMessage(message)
		wantEqual(t, "the program's runs", p.runs("counted"), 1)
	}
}

func TestObserveRunsNoRelayAndSaysWhereOneWouldHelp(t *testing.T) {
	t.Parallel()
	p := relayed(t, usual, stack.Kubernetes)
	p.Write("main.tf", configMap("a", `"new"`, ""))
	p.Setenv("TFMEND_OBSERVE", "1")
	run := p.applying(justBefore(http.MethodPost, "configmaps/a"), "-auto-approve").Mended()
	run.WantCode(1).WantMessage(`would have renewed the token of provider "kubernetes" during the run (token-relay)`)
	wantEqual(t, "Terraform's calls", len(run.Calls), 1)
	if strings.Contains(run.Messages(), tokenRenewed) {
		t.Errorf("it renewed\n%s", run)
	}
}
