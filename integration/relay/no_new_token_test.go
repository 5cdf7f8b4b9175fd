//go:build unix

package relay

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func TestHelm3GivesNoFalseSuccessWhenItsTokenCannotBeRenewed(t *testing.T) {
	fixture.InParallel(t, map[string]func(fixture.Play) []string{
		"destroy": func(fixture.Play) []string { return []string{"destroy", "-auto-approve"} },
		"refresh": func(fixture.Play) []string { return []string{"refresh"} },
		"saved":   func(p fixture.Play) []string { p.SavePlan("-destroy"); return []string{"apply", "saved"} },
	}, func(t *testing.T, args func(fixture.Play) []string) {
		p, trial := helm3Destroy(t, func(k *harness.Cluster) { k.RenewManually(); k.Expire() })
		trial.Args = args(p)
		trial.Mended().WantCode(1).WantMessage(fixture.TokenNotRenewed, "still gives the same one")
		fixture.WantEqual(t, "what is installed", p.K.Names("configmaps"), []string{"app"})
		fixture.WantEqual(t, "the state", p.State().Addresses(), []string{"helm_release.app"})
	})
}

func TestATokenThatNeverWorkedCostsOneRenewal(t *testing.T) {
	t.Parallel()
	p := fixture.Relayed(t, fixture.Usual, stack.Kubernetes, stack.External)
	p.TokenFrom("data.external.token.result.value") // new each time, as an EKS token is
	p.Write("token.tf", `data "external" "token" { program = ["sh", "-c", "echo '{\"value\": \"'$$'\"}'"] }`)
	p.Write("main.tf", fixture.ConfigMap("a", `"new"`, "")+fixture.ConfigMap("b", `"new"`, "")+fixture.ConfigMap("c", `"new"`, ""))
	run := p.Tfmend("apply", "-auto-approve").WantCode(1).WantOutput("Unauthorized").
		WantMessage(fixture.TokenNotRenewed, "refuses the new one too")
	renewals := 0
	for _, args := range run.Calls {
		if strings.Contains(strings.Join(args, " "), "-lock=false") {
			renewals++
		}
	}
	fixture.WantEqual(t, "renewals", renewals, 1)
	fixture.WantEqual(t, "ConfigMaps", p.K.Names("configmaps"), nil)
}

// Terraform does not say which block it configures, so the administrator's token could be taken for the other's.
func TestRelayTakesNoTokenFromAnotherBlockAndLeavesItToTheRetry(t *testing.T) {
	t.Parallel()
	p := fixture.Relayed(t, fixture.Usual, stack.Kubernetes)
	p.K.AlsoAccept(func(token string) bool { return token == "administrator" })
	p.Write("main.tf", fixture.ConfigMap("a", `"new"`, "")+aliasBlock(p.K, `"administrator"`))
	run := p.Applying(fixture.JustBefore(http.MethodPost, "configmaps/a"), "-auto-approve").Mended()
	run.WantCode(0).WantApplies(2).WantMessage(fixture.TokenNotRenewed, "different tokens")
	fixture.WantLanded(t, run, "POST configmaps/a", "POST configmaps/other")
	for _, r := range p.K.Requests(stack.On(http.MethodPost, "configmaps/a")) {
		if r.Token == "administrator" {
			t.Errorf("a request was sent with the other block's token\n%s", run)
		}
	}
}

func TestRelayTakesNoTokenThatIsForAnotherHost(t *testing.T) {
	t.Parallel()
	p := fixture.Relayed(t, fixture.Usual, stack.Kubernetes)
	other := p.SecondCluster()
	p.Write("cluster.json", fmt.Sprintf(`{"host": %q, "token": %q}`, p.K.URL, p.K.Token()))
	replaceIn(p, "providers.tf", fmt.Sprintf("%q", p.K.TokenFile()), `"cluster.json"`)
	replaceIn(p, "providers.tf", "token = "+dataToken, "token = jsondecode("+dataToken+").token")
	replaceIn(p, "providers.tf", fmt.Sprintf("%q", p.K.URL), "jsondecode("+dataToken+").host")
	p.Write("main.tf", fixture.ConfigMap("a", `"new"`, ""))
	p.SavePlan()
	p.Write("cluster.json", fmt.Sprintf(`{"host": %q, "token": %q}`, other.URL, other.Token()))
	p.Setenv("TFMEND_RETRIES", "0")

	p.Applying(fixture.AtOnce, "saved").Mended().WantCode(1).WantMessage(fixture.TokenNotRenewed, "another host")
	fixture.WantEqual(t, "requests with the other token", p.K.Requests(func(r stack.Request) bool { return r.Token == other.Token() }), nil)
	fixture.WantEqual(t, "requests to the other host", other.Requests(stack.Any), nil)
}
