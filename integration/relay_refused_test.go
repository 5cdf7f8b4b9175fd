//go:build unix

package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

const tokenNotRenewed = "cannot renew the token of provider"

func TestHelm3GivesNoFalseSuccessWhenItsTokenCannotBeRenewed(t *testing.T) {
	inParallel(t, map[string]func(play) []string{
		"destroy": func(play) []string { return []string{"destroy", "-auto-approve"} },
		"refresh": func(play) []string { return []string{"refresh"} },
		"saved":   func(p play) []string { p.savePlan("-destroy"); return []string{"apply", "saved"} },
	}, func(t *testing.T, args func(play) []string) {
		p, trial := helm3Destroy(t, func(k *harness.Cluster) { k.RenewManually(); k.Expire() })
		trial.Args = args(p)
		trial.Mended().WantCode(1).WantMessage(tokenNotRenewed, "still gives the same one")
		wantEqual(t, "what is installed", p.k.Names("configmaps"), []string{"app"})
		wantEqual(t, "the state", p.State().Addresses(), []string{"helm_release.app"})
	})
}

func TestATokenThatNeverWorkedCostsOneRenewal(t *testing.T) {
	t.Parallel()
	p := relayed(t, usual, stack.Kubernetes, stack.External)
	p.tokenFrom("data.external.token.result.value") // new each time, as an EKS token is
	p.Write("token.tf", `data "external" "token" { program = ["sh", "-c", "echo '{\"value\": \"'$$'\"}'"] }`)
	p.Write("main.tf", configMap("a", `"new"`, "")+configMap("b", `"new"`, "")+configMap("c", `"new"`, ""))
	run := p.Tfmend("apply", "-auto-approve").WantCode(1).WantOutput("Unauthorized").
		WantMessage(tokenNotRenewed, "refuses the new one too")
	renewals := 0
	for _, args := range run.Calls {
		if strings.Contains(strings.Join(args, " "), "-lock=false") {
			renewals++
		}
	}
	wantEqual(t, "renewals", renewals, 1)
	wantEqual(t, "ConfigMaps", p.k.Names("configmaps"), nil)
}

// Terraform does not say which block it configures, so the administrator's token could be taken for the other's.
func TestRelayTakesNoTokenFromAnotherBlockAndLeavesItToTheRetry(t *testing.T) {
	t.Parallel()
	p := relayed(t, usual, stack.Kubernetes)
	p.k.AlsoAccept(func(token string) bool { return token == "administrator" })
	p.Write("main.tf", configMap("a", `"new"`, "")+aliasBlock(p.k, `"administrator"`))
	run := p.applying(justBefore(http.MethodPost, "configmaps/a"), "-auto-approve").Mended()
	run.WantCode(0).WantApplies(2).WantMessage(tokenNotRenewed, "different tokens")
	wantLanded(t, run, "POST configmaps/a", "POST configmaps/other")
	for _, r := range p.k.Requests(stack.On(http.MethodPost, "configmaps/a")) {
		if r.Token == "administrator" {
			t.Errorf("a request was sent with the other block's token\n%s", run)
		}
	}
}

func TestRelayTakesNoTokenThatIsForAnotherHost(t *testing.T) {
	t.Parallel()
	p := relayed(t, usual, stack.Kubernetes)
	other := p.SecondCluster()
	p.Write("cluster.json", fmt.Sprintf(`{"host": %q, "token": %q}`, p.k.URL, p.k.Token()))
	p.replaceIn("providers.tf", fmt.Sprintf("%q", p.k.TokenFile()), `"cluster.json"`)
	p.replaceIn("providers.tf", "token = "+dataToken, "token = jsondecode("+dataToken+").token")
	p.replaceIn("providers.tf", fmt.Sprintf("%q", p.k.URL), "jsondecode("+dataToken+").host")
	p.Write("main.tf", configMap("a", `"new"`, ""))
	p.savePlan()
	p.Write("cluster.json", fmt.Sprintf(`{"host": %q, "token": %q}`, other.URL, other.Token()))
	p.Setenv("TFMEND_RETRIES", "0")

	p.applying(atOnce, "saved").Mended().WantCode(1).WantMessage(tokenNotRenewed, "another host")
	wantEqual(t, "requests with the other token", p.k.Requests(func(r stack.Request) bool { return r.Token == other.Token() }), nil)
	wantEqual(t, "requests to the other host", other.Requests(stack.Any), nil)
}
