//go:build unix

package retry

import (
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

var helm3Release = harness.HelmSyntax(stack.Helm3, harness.HelmRelease)

// With a dead token, this provider reports the uninstall complete.
func TestReleaseCalledGoneIsUninstalled(t *testing.T) {
	t.Parallel()
	setUp := func() harness.Trial {
		p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes, stack.Helm3)
		p.Write("main.tf", helm3Release+fixture.ConfigMap("a", `"same"`, ""))
		p.Deploy()
		p.SavePlan("-destroy")
		return p.Applying(fixture.AtOnce, "saved")
	}
	plain := fixture.PlayOf(t, setUp().Stuck())
	fixture.WantEqual(t, "plain Terraform's state", plain.State().Addresses(), []string{"kubernetes_config_map.a"})
	fixture.WantEqual(t, "what plain Terraform left", plain.K.Names("configmaps"), []string{"a", "app"})

	run := harness.Oracle(setUp)
	run.WantMessage("helm_release.app")
	fixture.WantEqual(t, "ConfigMaps", fixture.PlayOf(t, run).K.Names("configmaps"), nil)
}

// With a dead token, this provider reads a release as missing and plans to install it.
func TestReleaseReadAsMissingStaysInTheState(t *testing.T) {
	setUp := func(t *testing.T) harness.Trial {
		p := fixture.NewPlay(t, fixture.Usual, stack.Helm3)
		p.TokenInVariable()
		p.TokenFrom("var.token")
		p.Write("main.tf", helm3Release)
		p.Deploy()
		return p.Applying(fixture.AtOnce, "-auto-approve", fixture.ToNew)
	}
	fixture.InParallel(t, map[string]func(*testing.T){
		"plain": func(t *testing.T) {
			fixture.WantEqual(t, "the state", setUp(t).Stuck().Trial.State().Addresses(), nil)
		},
		"renewed": func(t *testing.T) {
			run := harness.Oracle(func() harness.Trial { return setUp(t) })
			fixture.WantEqual(t, "the value", fixture.PlayOf(t, run).K.HelmValue(), "new")
		},
		"not-renewed": func(t *testing.T) {
			trial := setUp(t)
			trial.Unsetenv("TFMEND_REFRESH_COMMAND")
			run := fixture.Stops(trial, "cannot tell whether helm_release.app is gone")
			fixture.WantEqual(t, "the state", trial.State().Addresses(), []string{"helm_release.app"})

			p := fixture.PlayOf(t, run)
			p.Setenv("TF_VAR_token", p.K.Token())
			p.Follow(run.Result, "With working credentials")
			fixture.WantEqual(t, "the value", p.K.HelmValue(), "new")
		},
	}, func(t *testing.T, test func(*testing.T)) { test(t) })
}
