//go:build unix

package retry

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// stalePlan is a project whose token states a time that has passed. It works until expire is called.
type stalePlan struct {
	fixture.Scenario
	k    *harness.Cluster
	mint func(time.Time) string
	old  string
}

func newStalePlan(t *testing.T, v fixture.Variant, mint func(time.Time) string, provider stack.Provider) stalePlan {
	s := fixture.Scenario{Project: harness.New(t, v.Program), Variant: v, T: t}
	p := stalePlan{s, s.Cluster(), mint, mint(time.Now().Add(-time.Minute))}
	p.k.Issue(p.old)
	s.Connect(p.k, provider)
	if provider.Type == "helm" {
		s.Write("main.tf", harness.HelmSyntax(provider, harness.HelmRelease))
	} else {
		s.Write("main.tf", `variable "value" { default = "old" }`+fixture.ConfigMap("app", "var.value", ""))
	}
	return p
}

func (p stalePlan) expire() { p.k.Issue(p.mint(time.Now().Add(time.Hour))) }

// tokenIn moves the token to an environment variable, and returns a command that renews it.
func (p stalePlan) tokenIn(name string) (refresh string) {
	if name == "KUBE_TOKEN" {
		p.Write("providers.tf", strings.Replace(p.Read("providers.tf"), "token = ", "# token = ", 1))
	} else {
		takeTokenFrom(p.Scenario, "var.token")
		p.Write("token.tf", `variable "token" { sensitive = true }`)
	}
	p.Setenv(name, p.old)
	return fmt.Sprintf(`echo "%s=$(cat '%s')"`, name, p.k.TokenFile())
}

func (p stalePlan) refusals() int {
	return len(p.k.Requests(func(r stack.Request) bool { return r.Expired }))
}

var plainOutput = fixture.Variant{Program: stack.Terraform}

func TestDeadTokenInAPlanIsRenewedFirst(t *testing.T) {
	t.Parallel()
	testRenewedFirst(t, plainOutput, stack.EKSToken, "")
	testRenewedFirst(t, fixture.Variant{Program: stack.Terraform, JSON: true}, stack.JWT, "TF_VAR_token")
}

// testRenewedFirst takes the token from a variable of the environment, or with "" from a data source.
func testRenewedFirst(t *testing.T, v fixture.Variant, mint func(time.Time) string, variable string) {
	t.Run(v.Program.Name()+" "+variable, func(t *testing.T) {
		t.Parallel()
		var p stalePlan
		setUp := func() harness.Trial {
			p = newStalePlan(t, v, mint, stack.Kubernetes)
			if variable != "" {
				p.Setenv("TFMEND_REFRESH_COMMAND", p.tokenIn(variable))
			}
			p.Setenv("TFMEND_RETRIES", "0")
			p.SavePlan()
			trial := harness.Trial{Project: p.Project, Servers: []harness.Server{p.k}, Args: []string{"apply", "saved"}}
			if trial.Expire = p.expire; v.JSON {
				trial.Args = []string{"apply", "-json", "saved"}
			}
			return trial
		}
		setUp().Stuck().WantOutput("Unauthorized")
		harness.Oracle(setUp, "data.local_sensitive_file.token").WantApplies(1).
			WantMessage("kubernetes_config_map.app: the token of provider.kubernetes", "renewing it before the apply").
			WantHidden(p.old, p.k.Token())
		fixture.WantEqual(t, "refused requests", p.refusals(), 0)
	})
}

func TestRenewingFirstLeavesTheRetry(t *testing.T) {
	t.Parallel()
	p := newStalePlan(t, plainOutput, stack.JWT, stack.Kubernetes)
	p.Setenv("TFMEND_REFRESH_COMMAND", p.tokenIn("KUBE_TOKEN"))
	p.SavePlan()
	p.expire()
	p.k.ExpireAt(stack.Call(http.MethodPost, "/configmaps"))
	p.Mend("apply", "saved").WantCode(0).WantApplies(2).WantMessage("from KUBE_TOKEN", "resuming")
	fixture.WantEqual(t, "the value in the cluster", p.k.Value("app"), "old")
}

func TestTokenThatDoesNoHarmStartsNoProcess(t *testing.T) {
	t.Parallel()
	p := newStalePlan(t, plainOutput, stack.JWT, stack.Kubernetes)
	p.Setenv("TFMEND_REFRESH_COMMAND", "echo >ran")
	applyAlone := func() {
		t.Helper()
		fixture.WantEqual(t, "calls", p.Mend("apply", "saved").WantCode(0).WantSilence().Calls,
			harness.Calls{{"apply", "saved"}})
		fixture.WantEqual(t, "the refresh command ran", p.Exists("ran"), false)
	}
	p.expire()
	p.SavePlan() // with a live token
	applyAlone()

	p.k.Issue(p.old)
	p.Write("more.tf", `resource "terraform_data" "other" {}`)
	p.SavePlan() // with a dead one, and nothing for its provider to do
	p.expire()
	applyAlone()
	fixture.WantEqual(t, "the state", slices.Contains(p.State().Addresses(), "terraform_data.other"), true)
}

// With a dead token, Helm 3.1.1 reports an uninstall complete, and no error would start a recovery.
func TestDeadTokenThatAProviderWouldHide(t *testing.T) {
	t.Parallel()
	p := newStalePlan(t, plainOutput, stack.JWT, stack.Helm3)
	refresh := p.tokenIn("TF_VAR_token")
	p.Deploy()
	p.SavePlan("-destroy")
	p.expire()
	deployed := p.Read("terraform.tfstate")
	p.Terraform("apply", "saved").WantCode(0)
	fixture.WantEqual(t, "what plain Terraform left running", p.k.Names("configmaps"), []string{"app"})
	p.Write("terraform.tfstate", deployed)

	p.Mend("apply", "saved").WantCode(1).WantApplies(0).
		WantMessage("not applying", "var.token", "TFMEND_REFRESH_COMMAND")
	fixture.WantEqual(t, "the state", p.Read("terraform.tfstate"), deployed)

	p.Setenv("TFMEND_REFRESH_COMMAND", refresh)
	p.Mend("apply", "saved").WantCode(0).WantApplies(1)
	fixture.WantEqual(t, "what tfmend left running", p.k.Names("configmaps"), nil)
	fixture.WantEqual(t, "the state", p.State().Addresses(), nil)
}

func TestDeadTokenThatIsNotRenewed(t *testing.T) {
	t.Parallel()
	p := newStalePlan(t, plainOutput, stack.JWT, stack.Kubernetes)
	refresh := p.tokenIn("TF_VAR_token")
	p.SavePlan()
	p.expire()

	p.Setenv("TFMEND_REFRESH_COMMAND", "echo >ran; "+refresh)
	p.Setenv("TFMEND_OBSERVE", "1")
	p.Mend("apply", "saved").WantCode(1).WantApplies(1).WantMessage("would renew it before the apply")
	fixture.WantEqual(t, "the refresh command ran", p.Exists("ran"), false)

	p.Unsetenv("TFMEND_OBSERVE")
	p.Remove("terraform.tfstate")
	p.Setenv("TFMEND_REFRESH_COMMAND", "exit 3")
	p.Mend("apply", "saved").WantCode(1).WantApplies(1).
		WantMessage("cannot renew the token", "leaving it to Terraform").
		WantOutput("Unauthorized")
	fixture.WantEqual(t, "what was made", p.k.Names("configmaps"), nil)
}

// The token in use is live and opaque. The other arm of the conditional has run out.
func TestADeadTokenThatIsNotUsedChangesNothing(t *testing.T) {
	t.Parallel()
	s := fixture.Scenario{Project: harness.New(t, stack.Terraform), Variant: plainOutput, T: t}
	s.Connect(s.Cluster(), stack.Helm3)
	s.Write("main.tf", harness.HelmSyntax(stack.Helm3, harness.HelmRelease))
	s.Write("providers.tf", strings.Replace(s.Read("providers.tf"), "token = ", "token = var.use_sso ? var.sso : ", 1))
	s.Write("v.tf", "variable \"sso\" {}\nvariable \"use_sso\" { default = false }\n")
	s.Setenv("TF_VAR_sso", stack.JWT(time.Now().Add(-time.Hour)))
	s.SavePlan()
	s.Tfmend("apply", "saved").WantCode(0).WantApplies(1)
}

// The session has ended before the plan, so there is nothing to resume, and the apply would be run again whole.
func TestAnApplyIsNotRepeatedInAnotherAccount(t *testing.T) {
	t.Parallel()
	o := fixture.NewOnAWS(t, fixture.AWSParameter)
	o.Init()
	o.Terraform("apply", "-auto-approve").WantCode(0)
	before, personal := o.State().Raw, o.WriteProfile("default")
	o.Account.Expire()
	o.Account.DenyTfmend("GetAccessKeyInfo") // so only the parameter can tell the accounts apart
	for command, want := range map[string]string{
		`echo "AWS_ACCESS_KEY_ID=$(false)"; echo "AWS_SECRET_ACCESS_KEY=$(false)"`:                                           "printed no value",
		`grep '^aws_' "${AWS_SHARED_CREDENTIALS_FILE:-$HOME/.aws/credentials}" | awk -F' *= *' '{print toupper($1) "=" $2}'`: "somewhere else",
	} {
		o.Setenv("TFMEND_REFRESH_COMMAND", command)
		o.Tfmend("apply", "-auto-approve").WantCode(1).WantApplies(1).WantMessage(want)
	}
	if actors := strings.Join(o.Actors(stack.Action("PutParameter")), " "); strings.Contains(actors, personal.Account) {
		t.Errorf("parameters were written by %s", actors)
	}
	fixture.WantEqual(t, "the state", o.State().Raw, before)
}
