//go:build unix

package relay

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// neverNotices shows plain Terraform failing on a scenario, and then tfmend ending it as an unbroken run, in one apply.
func neverNotices(setUp func() harness.Trial, except ...string) harness.Run {
	setUp().Stuck()
	run := harness.Oracle(setUp, except...)
	run.WantApplies(1).WantMessage(fixture.TokenRenewed)
	return run
}

// renews checks only that tfmend gets through a trial in one apply, by renewing, and that no token shows.
func renews(t *testing.T, trial harness.Trial) harness.Run {
	t.Helper()
	run := trial.Mended()
	run.WantCode(0).WantApplies(1).WantMessage(fixture.TokenRenewed)
	for _, server := range trial.Servers {
		for _, r := range server.(*harness.Cluster).Requests(func(r stack.Request) bool { return r.Token != "" }) {
			run.WantHidden(r.Token)
		}
	}
	return run
}

// inHelmUpgrade cuts an upgrade between its pending revision and its objects.
var inHelmUpgrade = fixture.JustBefore(http.MethodPatch, "configmaps/app")

func helmUpgradeTrial(t *testing.T, v fixture.Variant, helm stack.Provider, approve fixture.Approval) harness.Trial {
	p := fixture.Relayed(t, v, helm)
	p.Write("main.tf", harness.HelmSyntax(helm, harness.HelmRelease))
	p.Deploy()
	return p.Applying(inHelmUpgrade, approve(p.Scenario, fixture.ToNew)...)
}

func TestRelayFinishesAHelmUpgradeWhoseTokenDies(t *testing.T) {
	type upgrade struct {
		fixture.Variant
		helm    stack.Provider
		approve fixture.Approval
	}
	fixture.InParallel(t, fixture.QuickCases(t, []string{"helm-2-saved", "helm-3-auto-approve"}, map[string]upgrade{
		"helm-2-saved":        {fixture.Usual, stack.Helm, fixture.BySavedPlan},
		"helm-3-auto-approve": {fixture.Variant{Program: stack.NewestTerraform, JSON: true}, stack.Helm3, fixture.ByAutoApprove},
		"helm-3-oldest":       {fixture.Variant{Program: stack.OldestTerraform, JSON: false}, stack.Helm3, fixture.BySavedPlan},
		"helm-2-opentofu":     {fixture.Variant{Program: stack.OpenTofu, JSON: false}, stack.Helm, fixture.ByAutoApprove},
	}), func(t *testing.T, c upgrade) {
		run := neverNotices(func() harness.Trial { return helmUpgradeTrial(t, c.Variant, c.helm, c.approve) })
		k := fixture.PlayOf(t, run).K
		fixture.WantEqual(t, "the release", k.HelmValue(), "new")
		fixture.WantEqual(t, "the new revision", k.Get("secrets", "sh.helm.release.v1.app.v2").Metadata.Labels["status"], "deployed")
		if c.JSON {
			run.WantStream()
		}
	})
}

func TestRelayOutlastsATokenForEachWrite(t *testing.T) {
	t.Parallel()
	run := neverNotices(func() harness.Trial {
		p := fixture.Relayed(t, fixture.Usual, stack.Kubernetes, stack.Kubectl)
		p.Write("main.tf", fixture.Manifests+fixture.ConfigMap("plain", `"ready"`, ""))
		return p.Applying(fixture.ExpireAfterEachWrite, "-auto-approve", "-parallelism=1")
	}, fixture.KubectlDigests...)
	fixture.WantEqual(t, "ConfigMaps", fixture.PlayOf(t, run).K.Names("configmaps"), []string{"applied", "plain", "waited"})
	run.WantMessage(`provider "kubernetes"`, `provider "kubectl"`)
}

func TestRelayRenewsATokenThatDiesAtThePrompt(t *testing.T) {
	t.Parallel()
	neverNotices(func() harness.Trial {
		p := fixture.Relayed(t, fixture.Usual, stack.Kubernetes)
		p.Write("main.tf", fixture.ConfigMap("a", `"new"`, ""))
		expire := func() {}
		trial := p.Applying(func(k *harness.Cluster) { expire = func() { k.ExpireAt(stack.Any) } })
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

func helm3Destroy(t *testing.T, at fixture.Cut) (fixture.Play, harness.Trial) {
	p := fixture.Relayed(t, fixture.Usual, stack.Helm3)
	p.Write("main.tf", harness.HelmSyntax(stack.Helm3, harness.HelmRelease))
	p.Deploy()
	trial := p.Applying(at)
	trial.Args = []string{"destroy", "-auto-approve"}
	return p, trial
}

func TestRelayUninstallsAReleaseThatHelm3WouldCallGone(t *testing.T) {
	t.Parallel()
	duringRefresh := func(k *harness.Cluster) { k.ExpireAt(stack.Any) }
	p, trial := helm3Destroy(t, duringRefresh)
	trial.Expire()
	trial.Plain().WantCode(0)
	fixture.WantEqual(t, "what plain Terraform leaves installed", p.K.Names("configmaps"), []string{"app"})

	p, trial = helm3Destroy(t, duringRefresh)
	renews(t, trial)
	fixture.WantEqual(t, "what is installed", slices.Concat(p.K.Names("configmaps"), p.K.Names("secrets")), nil)
	fixture.WantEqual(t, "the state", p.State().Addresses(), nil)
}

func TestRelayRenewsForAResourceThatHasLeftTheConfiguration(t *testing.T) {
	t.Parallel()
	p := fixture.Relayed(t, fixture.Usual, stack.Kubernetes)
	p.Write("main.tf", fixture.ConfigMap("a", `"old"`, "")+fixture.ConfigMap("b", `"old"`, fixture.DependsOn("kubernetes_config_map.a")))
	p.Deploy()
	p.Write("main.tf", "")
	renews(t, p.Applying(fixture.JustBefore(http.MethodDelete, "configmaps/a"), "-auto-approve"))
	fixture.WantEqual(t, "ConfigMaps", p.K.Names("configmaps"), nil)
}

// The second Terraform finds the state before the move, and must not take the user's arguments for its own.
func TestRelayPlansBesideAPendingMoveAndLeavesThePlanFileAlone(t *testing.T) {
	t.Parallel()
	p := fixture.Relayed(t, fixture.Usual, stack.Kubernetes)
	p.Write("main.tf", fixture.ValueVariable+fixture.ConfigMap("a", "var.value", "")+`resource "terraform_data" "old" {}`)
	p.Deploy()
	p.Write("main.tf", fixture.ValueVariable+fixture.ConfigMap("a", "var.value", "")+`
resource "terraform_data" "new" {}
moved {
  from = terraform_data.old
  to   = terraform_data.new
}`)
	p.SavePlan(fixture.ToNew)
	saved := p.Read("saved")
	p.Setenv("TF_CLI_ARGS_plan", "-out=saved")
	runs := fixture.KeepRecord(t, p.Project)
	renews(t, p.Applying(fixture.AtOnce, "saved"))
	fixture.WantEqual(t, "the value", p.K.Value("a"), "new")
	fixture.WantEqual(t, "the plan file is as it was", p.Read("saved") == saved, true)
	recorded := runs()[0]
	fixture.WantEqual(t, "the record", fmt.Sprint(recorded.Outcome, recorded.Events), "recovered[{token-relay  renewed}]")
}

// Terraform rewrites a local state in place. Here the first two plans find half of one.
func TestRelayPlansAgainWhenItFindsHalfAState(t *testing.T) {
	t.Parallel()
	p := fixture.Relayed(t, fixture.Usual, stack.Kubernetes)
	p.Write("main.tf", fixture.ConfigMap("a", `"new"`, ""))
	p.Write("half", `{"version": 4, "resou`)
	p.UseTerraform(p.WriteScript("../halving", fmt.Sprintf(`
[ "$1" != plan ] || ! { mkdir first || mkdir second; } 2>/dev/null || set -- "$@" -state=half
exec '%s' "$@"`, harness.Path(t, stack.Terraform))))
	run := renews(t, p.Applying(fixture.JustBefore(http.MethodPost, "configmaps/a"), "-auto-approve"))
	fixture.WantEqual(t, "plans", run.Calls.Count("plan"), 3)
	fixture.WantEqual(t, "the value", p.K.Value("a"), "new")
}

func TestRelayRunsNoProgramThatTheTokenDoesNotNeed(t *testing.T) {
	t.Parallel()
	const program = `
data "external" "counted" { program = ["sh", "-c", "echo >>counted.runs; echo {}"] }
`
	uses := fixture.ConfigMap("a", "jsonencode(data.external.counted.result)", "")
	for config, message := range map[string]string{
		program + uses + fixture.ConfigMap("b", `"b"`, fixture.DependsOn("terraform_data.first")) + `resource "terraform_data" "first" {}`: fixture.TokenRenewed,
		program + uses: "would run an external program again",
	} {
		p := fixture.Relayed(t, fixture.Usual, stack.Kubernetes, stack.External)
		p.Write("main.tf", config)
		p.Setenv("TFMEND_RETRIES", "0")
		p.SavePlan()
		p.Applying(fixture.AtOnce, "saved").Mended().WantMessage(message)
		fixture.WantEqual(t, "the program's runs", p.Runs("counted"), 1)
	}
}

func TestObserveRunsNoRelayAndSaysWhereOneWouldHelp(t *testing.T) {
	t.Parallel()
	p := fixture.Relayed(t, fixture.Usual, stack.Kubernetes)
	p.Write("main.tf", fixture.ConfigMap("a", `"new"`, ""))
	p.Setenv("TFMEND_OBSERVE", "1")
	run := p.Applying(fixture.JustBefore(http.MethodPost, "configmaps/a"), "-auto-approve").Mended()
	run.WantCode(1).WantMessage(`would have renewed the token of provider "kubernetes" during the run (token-relay)`)
	fixture.WantEqual(t, "Terraform's calls", len(run.Calls), 1)
	if strings.Contains(run.Messages(), fixture.TokenRenewed) {
		t.Errorf("it renewed\n%s", run)
	}
}
