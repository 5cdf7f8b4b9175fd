//go:build unix

package retry

import (
	"fmt"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// takeTokenFrom makes the provider read its token elsewhere than from the data source.
func takeTokenFrom(s fixture.Scenario, expression string) {
	s.Write("providers.tf", strings.Replace(s.Read("providers.tf"), "data.local_sensitive_file.token.content", expression, 1))
}

func TestRefreshCommandRenews(t *testing.T) {
	t.Parallel()
	// Each sets up where the token lives, and returns what the refresh command must then print.
	for name, keep := range map[string]func(fixture.Scenario, *harness.Cluster) string{
		"file": func(fixture.Scenario, *harness.Cluster) string { return "" },
		"environment": func(s fixture.Scenario, k *harness.Cluster) string {
			takeTokenFrom(s, "null")
			s.Setenv("KUBE_TOKEN", k.Token())
			return `export KUBE_TOKEN="%s"\r\n`
		},
		"variable frozen in the plan": func(s fixture.Scenario, k *harness.Cluster) string {
			takeTokenFrom(s, "var.token")
			s.Write("token.tf", `variable "token" { sensitive = true }`)
			s.Setenv("TF_VAR_token", k.Token())
			return `# renewed\n\nTF_VAR_token=%s\n`
		},
	} {
		t.Run(name, func(t *testing.T) {
			fixture.InVariants(t, fixture.BothFormats, func(t *testing.T, s fixture.Scenario) {
				k := s.Cluster()
				s.Connect(k, stack.Helm)
				s.Write("main.tf", harness.HelmRelease)
				format := keep(s, k)
				s.Deploy()
				renew, expired := k.RenewManually(), k.Token()
				if s.ShowsPlainFailure() {
					s.SavePlan("-var=value=new")
					k.Expire()
					// Without the command, nothing renews the token.
					s.Mend("apply", "saved").WantCode(1).WantMessage("TFMEND_REFRESH_COMMAND")
					fixture.WantEqual(t, "the value without a refresh command", k.HelmValue(), "old")
				}

				s.Setenv("TFMEND_REFRESH_COMMAND", fmt.Sprintf(`echo >>refresh.runs; %s; printf '%s' "$(cat '%s')"`, renew, format, k.TokenFile()))
				s.Setenv("TFMEND_LOG", "trace")
				s.Setenv("TFMEND_LOG_PATH", s.Path("log"))
				s.SavePlan("-var=value=new", "-refresh=false")
				k.Expire()
				s.Mend("apply", "saved").WantCode(0).WantApplies(2).WantMessage("TFMEND_REFRESH_COMMAND").WantHidden(expired, k.Token())

				fixture.WantEqual(t, "the value in the cluster", k.HelmValue(), "new")
				fixture.WantEqual(t, "runs of the command", s.Runs("refresh"), 1)
				if log := s.Read("log"); !strings.Contains(log, "ran Terraform") || strings.Contains(log, "token-") {
					t.Errorf("want a log without a token:\n%s", log)
				}
				for _, path := range s.Backups() {
					if strings.Contains(path, "scratch") {
						t.Errorf("%s was left behind", path)
					}
				}
			})
		})
	}
}

func TestRefreshCommandThatGoesWrong(t *testing.T) {
	fixture.InEveryVariant(t, fixture.BothFormats, func(t *testing.T, s fixture.Scenario) {
		k := s.Cluster()
		s.Connect(k, stack.Helm)
		s.Write("main.tf", harness.HelmRelease)
		s.Deploy()
		s.Write("secret", "hunter2")
		for _, c := range []struct{ command, timeout, message string }{
			{"cat secret; cat secret >&2; exit 3", "", "exit status 3"},
			{"cat secret; sleep 600", "200ms", "timed out"},
			{"echo A=b; cat secret", "", "line 2"},
			{"yes A=hunter2 | head -c 3000000", "", "limit"},
		} {
			s.Setenv("TFMEND_REFRESH_COMMAND", c.command)
			s.Setenv("TFMEND_REFRESH_TIMEOUT", c.timeout)
			k.ExpireAt(fixture.HelmUpgrade)
			s.Mend("apply", "-auto-approve", "-var=value=new").WantCode(1).WantApplies(1).
				WantOutput("Unauthorized").WantMessage("TFMEND_REFRESH_COMMAND", c.message).WantHidden("hunter2")
		}
		fixture.WantUpgradeOutstanding(s, k, "-var=value=new")
	})
}
