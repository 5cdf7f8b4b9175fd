//go:build unix

package retry

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// signInByPlugin has the provider get each token from an exec plugin, which fails until the refresh command
// has run if its own sign-in has lapsed. It returns the function that makes it lapse.
func signInByPlugin(p *harness.Project, k *harness.Cluster) (lapse func()) {
	p.Connect(k, stack.Kubernetes)
	plugin := p.WriteScript("plugin", fmt.Sprintf(`test ! -e '%s' || exit 255
printf '{"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential", "status":
  {"token": "%%s", "expirationTimestamp": "2000-01-01T00:00:00Z"}}' "$(cat '%s')"`, p.Path("lapsed"), k.TokenFile()))
	p.Write("providers.tf", strings.Replace(p.Read("providers.tf"), "token = data.local_sensitive_file.token.content",
		fmt.Sprintf("exec {\napi_version = \"client.authentication.k8s.io/v1beta1\"\ncommand = %q\n}", plugin), 1))
	p.Setenv("TFMEND_REFRESH_COMMAND", "rm lapsed")
	return func() { p.Write("lapsed", "") }
}

const pluginFailure = "getting credentials: exec:"

func TestFailedExecPluginIsTakenForAnExpiry(t *testing.T) {
	t.Parallel()
	setUp := func() harness.Trial {
		p := harness.New(t, stack.Terraform)
		k := p.Cluster()
		lapse := signInByPlugin(p, k)
		p.Write("main.tf", fixture.ConfigMap("a", `"1"`, "")+fixture.ConfigMap("b", "kubernetes_config_map.a.metadata[0].name", ""))
		return harness.Trial{
			Project: p, Servers: []harness.Server{k}, Args: []string{"apply", "-auto-approve"},
			Expire: func() { k.After(stack.On(http.MethodPost, "configmaps/b"), lapse) },
		}
	}
	setUp().Stuck().WantOutput(pluginFailure)
	harness.Oracle(setUp).WantMessage("kubernetes_config_map.b", "worked earlier were refused (credential-suspected)")
}

func TestSuspicionWithoutProofIsSilent(t *testing.T) {
	fixture.InVariants(t, fixture.BothFormats, func(t *testing.T, s fixture.Scenario) {
		k := s.Cluster()
		lapse := signInByPlugin(s.Project, k)
		s.Write("main.tf", fixture.ConfigMap("a", `"1"`, "")+fixture.ConfigMap("b", "kubernetes_config_map.a.metadata[0].name", ""))
		lapse()
		s.Mend("apply", "-auto-approve").WantCode(1).WantOutput(pluginFailure).WantSilence().WantApplies(1)
		fixture.WantEqual(t, "the refresh command ran", !s.Exists("lapsed"), false)

		// One refresh that works is proof, even in a plan.
		s.Remove("lapsed")
		s.Deploy()
		k.After(stack.Nth(1, stack.On(http.MethodGet, "configmaps/b")), lapse)
		s.Mend("plan", "-detailed-exitcode").WantCode(0).WantMessage("credential-suspected", "running plan again")
	})
}

func TestRefusalToRetryNamesTheOtherError(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	k := p.Cluster()
	p.Connect(k, stack.Kubernetes)
	p.Write("main.tf", fixture.ConfigMap("a", `"1"`, "")+`
resource "terraform_data" "broken" {
  provisioner "local-exec" {
    command = "exit 3 # hunter2"
  }
}`)
	k.ExpireAt(stack.Write("/configmaps"))
	stopped := p.Tfmend("apply", "-auto-approve").WantCode(1).WantApplies(1).
		WantMessage(`the run has other errors too, such as "local-exec provisioner error" at terraform_data.broken`)
	fixture.WantEqual(t, "the message quotes the command", strings.Contains(stopped.Messages(), "hunter2"), false)
}
