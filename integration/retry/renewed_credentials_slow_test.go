//go:build unix && faults

package retry

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func TestTagThatCameWithTheTokenIsNotRenewed(t *testing.T) {
	t.Parallel()
	run := recovers(func() harness.Trial {
		p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes, stack.External)
		p.TokenFrom("data.external.login.result.token")
		p.WriteScript("login", fmt.Sprintf(`printf '{"token": "%%s", "tag": "%%s"}' "$(cat '%s')" "$(cat tag.txt)"`,
			p.K.TokenFile()))
		p.Write("tag.txt", "v1")
		p.Write("main.tf", `
data "external" "login" { program = ["./login"] }
resource "terraform_data" "build" {}
resource "kubernetes_config_map" "a" {
  metadata {
    name      = "a"
    namespace = local.namespace
  }
  data = { value = data.external.login.result.tag, build = terraform_data.build.id }
}`)
		p.SavePlan()
		p.Write("tag.txt", "v2")
		return p.Applying(fixture.AtOnce, "saved")
	})
	fixture.WantEqual(t, "the deployed tag", fixture.PlayOf(t, run).K.Value("a"), "v1")
}

// A new plan would want to run the step again, and so could not read the token.
func TestTokenBehindAFinishedStepIsRenewed(t *testing.T) {
	fixture.InParallel(t, bothApprovals, func(t *testing.T, approve fixture.Approval) {
		recovers(func() harness.Trial {
			p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes)
			p.TokenFrom("data.local_sensitive_file.late.content")
			p.Write("main.tf", fixture.CountedStep("login", "timestamp()")+fixture.ConfigMap("a", `"same"`, "")+fmt.Sprintf(`
data "local_sensitive_file" "late" {
  filename   = %q
  depends_on = [terraform_data.login]
}`, p.K.TokenFile()))
			return p.Applying(fixture.JustBefore(http.MethodPost, "configmaps/a"), approve(p.Scenario)...)
		})
	})
}

// The plan knows no host, as with a cluster that the same apply makes.
func TestProviderConfiguredInTheSameApplyResumes(t *testing.T) {
	fixture.InParallel(t, bothApprovals, func(t *testing.T, approve fixture.Approval) {
		recovers(func() harness.Trial {
			p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes)
			host, ca := strconv.Quote(p.K.URL), strconv.Quote(p.K.CA)
			p.Write("providers.tf", strings.NewReplacer(
				host, "terraform_data.cluster.output[0]",
				ca, "terraform_data.cluster.output[1]",
				"token = ", `token = terraform_data.cluster.id == "" ? "" : `,
			).Replace(p.Read("providers.tf")))
			p.Write("main.tf", `resource "terraform_data" "cluster" { input = [`+host+", "+ca+"] }"+
				fixture.ConfigMap("a", `"same"`, "")+fixture.ConfigMap("b", `"same"`, fixture.DependsOn("kubernetes_config_map.a")))
			return p.Applying(fixture.JustBefore(http.MethodPost, "configmaps/b"), approve(p.Scenario)...)
		})
	})
}

// Terraform refuses a -var that differs from the plan's value, and prints both.
func TestOldTokenOnTheCommandLineIsReplaced(t *testing.T) {
	fixture.InParallel(t, bothApprovals, func(t *testing.T, approve fixture.Approval) {
		var expired string
		run := recovers(func() harness.Trial {
			p := fixture.NewPlay(t, fixture.Usual, stack.Kubernetes)
			p.TokenInVariable()
			p.Unsetenv("TF_VAR_token")
			p.TokenFrom("var.token")
			p.Write("main.tf", fixture.ConfigMap("a", `"same"`, ""))
			expired = p.K.Token()
			flag := "-var=token=" + expired
			args := append([]string{flag}, approve(p.Scenario, flag)...)
			return p.Applying(fixture.JustBefore(http.MethodPost, "configmaps/a"), args...)
		})
		run.WantHidden(fixture.PlayOf(t, run).K.Token())
		fixture.WantEqual(t, "the old token was printed", strings.Contains(run.Stdout+run.Stderr, expired), false)
	})
}
