//go:build unix

package integration

import (
	"net/http"
	"strings"
	"testing"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

var helm3Release = harness.HelmSyntax(stack.Helm3, harness.HelmRelease)

// With a dead token, this provider reports the uninstall complete.
func TestReleaseCalledGoneIsUninstalled(t *testing.T) {
	t.Parallel()
	setUp := func() harness.Trial {
		p := newPlay(t, usual, stack.Kubernetes, stack.Helm3)
		p.Write("main.tf", helm3Release+configMap("a", `"same"`, ""))
		p.deploy()
		p.savePlan("-destroy")
		return p.applying(atOnce, "saved")
	}
	plain := playOf(t, setUp().Stuck())
	wantEqual(t, "plain Terraform's state", plain.State().Addresses(), []string{"kubernetes_config_map.a"})
	wantEqual(t, "what plain Terraform left", plain.k.Names("configmaps"), []string{"a", "app"})

	run := harness.Oracle(setUp)
	run.WantMessage("helm_release.app")
	wantEqual(t, "ConfigMaps", playOf(t, run).k.Names("configmaps"), nil)
}

// With a dead token, this provider reads a release as missing and plans to install it.
func TestReleaseReadAsMissingStaysInTheState(t *testing.T) {
	setUp := func(t *testing.T) harness.Trial {
		p := newPlay(t, usual, stack.Helm3)
		p.tokenInVariable()
		p.tokenFrom("var.token")
		p.Write("main.tf", helm3Release)
		p.deploy()
		return p.applying(atOnce, "-auto-approve", toNew)
	}
	inParallel(t, map[string]func(*testing.T){
		"plain": func(t *testing.T) {
			wantEqual(t, "the state", setUp(t).Stuck().Trial.State().Addresses(), nil)
		},
		"renewed": func(t *testing.T) {
			run := harness.Oracle(func() harness.Trial { return setUp(t) })
			wantEqual(t, "the value", playOf(t, run).k.HelmValue(), "new")
		},
		"not-renewed": func(t *testing.T) {
			trial := setUp(t)
			trial.Unsetenv("TFMEND_REFRESH_COMMAND")
			run := stops(trial, "cannot tell whether helm_release.app is gone")
			wantEqual(t, "the state", trial.State().Addresses(), []string{"helm_release.app"})

			p := playOf(t, run)
			p.Setenv("TF_VAR_token", p.k.Token())
			p.follow(run.Result, "With working credentials")
			wantEqual(t, "the value", p.k.HelmValue(), "new")
		},
	}, func(t *testing.T, test func(*testing.T)) { test(t) })
}

func TestFinishedUpgradeWithATimestampIsNotRepeated(t *testing.T) {
	t.Parallel()
	run := recovers(func() harness.Trial {
		p := newPlay(t, usual, stack.Kubernetes, stack.Helm)
		p.Write("main.tf", strings.Replace(harness.HelmRelease, "= var.value", "= "+everyTime, 1)+
			configMap("a", "var.value", dependsOn("helm_release.app")))
		p.deploy()
		return p.applying(justBefore(http.MethodPatch, "configmaps/a"), "-auto-approve", toNew)
	})
	wantEqual(t, "revisions", len(playOf(t, run).k.Names("secrets")), 2)
}
