//go:build unix

package integration

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// stalePlan is a project whose token states a time that has passed. It works until expire is called.
type stalePlan struct {
	scenario
	k    *harness.Cluster
	mint func(time.Time) string
	old  string
}

func newStalePlan(t *testing.T, v variant, mint func(time.Time) string, provider stack.Provider) stalePlan {
	s := scenario{harness.New(t, v.terraform), v, t}
	p := stalePlan{s, s.Cluster(), mint, mint(time.Now().Add(-time.Minute))}
	p.k.Issue(p.old)
	s.Connect(p.k, provider)
	if provider.Type == "helm" {
		s.Write("main.tf", harness.HelmSyntax(provider, harness.HelmRelease))
	} else {
		s.Write("main.tf", `variable "value" { default = "old" }`+configMap("app", "var.value", ""))
	}
	return p
}

func (p stalePlan) expire() { p.k.Issue(p.mint(time.Now().Add(time.Hour))) }

// tokenIn moves the token to an environment variable, and returns a command that renews it.
func (p stalePlan) tokenIn(name string) (refresh string) {
	if name == "KUBE_TOKEN" {
		p.Write("providers.tf", strings.Replace(p.Read("providers.tf"), "token = ", "# token = ", 1))
	} else {
		takeTokenFrom(p.scenario, "var.token")
		p.Write("token.tf", `variable "token" { sensitive = true }`)
	}
	p.Setenv(name, p.old)
	return fmt.Sprintf(`echo "%s=$(cat '%s')"`, name, p.k.TokenFile())
}

func (p stalePlan) refusals() int {
	return len(p.k.Requests(func(r stack.Request) bool { return r.Expired }))
}

var plainOutput = variant{terraform: stack.Terraform}

func TestDeadTokenInAPlanIsRenewedFirst(t *testing.T) {
	t.Parallel()
	testRenewedFirst(t, plainOutput, stack.EKSToken, "")
	testRenewedFirst(t, variant{stack.Terraform, true}, stack.JWT, "TF_VAR_token")
}

// testRenewedFirst takes the token from a variable of the environment, or with "" from a data source.
func testRenewedFirst(t *testing.T, v variant, mint func(time.Time) string, variable string) {
	t.Run(v.terraform.Name()+" "+variable, func(t *testing.T) {
		t.Parallel()
		var p stalePlan
		setUp := func() harness.Trial {
			p = newStalePlan(t, v, mint, stack.Kubernetes)
			if variable != "" {
				p.Setenv("TFMEND_REFRESH_COMMAND", p.tokenIn(variable))
			}
			p.Setenv("TFMEND_RETRIES", "0")
			p.savePlan()
			trial := harness.Trial{Project: p.Project, Servers: []harness.Server{p.k}, Args: []string{"apply", "saved"}}
			if trial.Expire = p.expire; v.json {
				trial.Args = []string{"apply", "-json", "saved"}
			}
			return trial
		}
		setUp().Stuck().WantOutput("Unauthorized")
		harness.Oracle(setUp, "data.local_sensitive_file.token").WantApplies(1).
			WantMessage("kubernetes_config_map.app: the token of provider.kubernetes", "renewing it before the apply").
			WantHidden(p.old, p.k.Token())
		wantEqual(t, "refused requests", p.refusals(), 0)
	})
}

func TestRenewingFirstLeavesTheRetry(t *testing.T) {
	t.Parallel()
	p := newStalePlan(t, plainOutput, stack.JWT, stack.Kubernetes)
	p.Setenv("TFMEND_REFRESH_COMMAND", p.tokenIn("KUBE_TOKEN"))
	p.savePlan()
	p.expire()
	p.k.ExpireAt(stack.Call(http.MethodPost, "/configmaps"))
	p.mend("apply", "saved").WantCode(0).WantApplies(2).WantMessage("from KUBE_TOKEN", "resuming")
	wantEqual(t, "the value in the cluster", p.k.Value("app"), "old")
}

func TestTokenThatDoesNoHarmStartsNoProcess(t *testing.T) {
	t.Parallel()
	p := newStalePlan(t, plainOutput, stack.JWT, stack.Kubernetes)
	p.Setenv("TFMEND_REFRESH_COMMAND", "echo >ran")
	applyAlone := func() {
		t.Helper()
		wantEqual(t, "calls", p.mend("apply", "saved").WantCode(0).WantSilence().Calls,
			harness.Calls{{"apply", "saved"}})
		wantEqual(t, "the refresh command ran", p.Exists("ran"), false)
	}
	p.expire()
	p.savePlan() // with a live token
	applyAlone()

	p.k.Issue(p.old)
	p.Write("more.tf", `resource "terraform_data" "other" {}`)
	p.savePlan() // with a dead one, and nothing for its provider to do
	p.expire()
	applyAlone()
	wantEqual(t, "the state", slices.Contains(p.State().Addresses(), "terraform_data.other"), true)
}

// With a dead token, Helm 3.1.1 reports an uninstall complete, and no error would start a recovery.
func TestDeadTokenThatAProviderWouldHide(t *testing.T) {
	t.Parallel()
	p := newStalePlan(t, plainOutput, stack.JWT, stack.Helm3)
	refresh := p.tokenIn("TF_VAR_token")
	p.deploy()
	p.savePlan("-destroy")
	p.expire()
	deployed := p.Read("terraform.tfstate")
	p.Terraform("apply", "saved").WantCode(0)
	wantEqual(t, "what plain Terraform left running", p.k.Names("configmaps"), []string{"app"})
	p.Write("terraform.tfstate", deployed)

	p.mend("apply", "saved").WantCode(1).WantApplies(0).
		WantMessage("not applying", "var.token", "TFMEND_REFRESH_COMMAND")
	wantEqual(t, "the state", p.Read("terraform.tfstate"), deployed)

	p.Setenv("TFMEND_REFRESH_COMMAND", refresh)
	p.mend("apply", "saved").WantCode(0).WantApplies(1)
	wantEqual(t, "what tfmend left running", p.k.Names("configmaps"), nil)
	wantEqual(t, "the state", p.State().Addresses(), nil)
}

func TestDeadTokenThatIsNotRenewed(t *testing.T) {
	t.Parallel()
	p := newStalePlan(t, plainOutput, stack.JWT, stack.Kubernetes)
	refresh := p.tokenIn("TF_VAR_token")
	p.savePlan()
	p.expire()

	p.Setenv("TFMEND_REFRESH_COMMAND", "echo >ran; "+refresh)
	p.Setenv("TFMEND_OBSERVE", "1")
	p.mend("apply", "saved").WantCode(1).WantApplies(1).WantMessage("would renew it before the apply")
	wantEqual(t, "the refresh command ran", p.Exists("ran"), false)

	p.Unsetenv("TFMEND_OBSERVE")
	p.Remove("terraform.tfstate")
	p.Setenv("TFMEND_REFRESH_COMMAND", "exit 3")
	p.mend("apply", "saved").WantCode(1).WantApplies(1).
		WantMessage("cannot renew the token", "leaving it to Terraform").
		WantOutput("Unauthorized")
	wantEqual(t, "what was made", p.k.Names("configmaps"), nil)
}
