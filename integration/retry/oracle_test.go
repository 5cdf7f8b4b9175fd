//go:build unix

package retry

import (
	"net/http"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// The other tests are only as good as the oracle's eye, so this one shows it a
// second run with one fault of each kind.
func TestOracleTellsRunsApart(t *testing.T) {
	t.Parallel()
	setUp := func() (harness.Trial, *harness.Cluster) {
		p := harness.New(t, stack.Terraform)
		k := p.Cluster()
		p.Connect(k, stack.Kubernetes)
		p.Write("main.tf", fixture.CountedStep("step", "timestamp()")+fixture.ConfigMap("a", "terraform_data.step.id", "")+`
output "step" { value = terraform_data.step.id }`)
		return harness.Trial{Project: p, Servers: []harness.Server{k}, Args: []string{"apply", "-auto-approve"}}, k
	}
	first, _ := setUp()
	unbroken := first.Unbroken()
	second, k := setUp()
	run := second.Plain().WantSame(unbroken)

	k.ExpireAfter(stack.On(http.MethodPatch, "configmaps/a"))
	second.Terraform("apply", "-auto-approve").WantCode(1).WantOutput("Unauthorized")
	second.Terraform("taint", "kubernetes_config_map.a").WantCode(0)
	k.Patch("configmaps", "a", stack.Object{Data: map[string]string{"value": "0b0e7e0c-3a57-4a4e-9c0e-6d1f5a1c2b3d"}})
	differences := strings.Join(run.Outcome().Differences(unbroken), "\n")
	for _, want := range []string{
		"+ ran step = 2 times",
		"+ landed PATCH configmaps/a = 1 times",
		"+ state kubernetes_config_map.a.status = tainted",
		"- output step.value = (uuid in holds configmaps/a.data.value)",
	} {
		if !strings.Contains(differences, want) {
			t.Errorf("want %q among the differences:\n%s", want, differences)
		}
	}
}

func TestSecondOracleNamesEachHarm(t *testing.T) {
	outcome := func(facts ...string) (o harness.Outcome) {
		for _, fact := range append(facts, "holds configmaps/a = an object") {
			name, value, _ := strings.Cut(fact, " = ")
			o.Facts = append(o.Facts, harness.Fact{Name: name, Value: value})
		}
		return o
	}
	const hotFix, old = "holds configmaps/a.data.other = hot-fix", "holds configmaps/a.data.value = old"
	start, twice := outcome(hotFix, old), outcome(hotFix, "holds configmaps/a.data.value = new", "ran step = 1 times")
	fixture.WantEqual(t, "the harms of a run that did nothing", start.Harms(start, twice), nil)
	worse := outcome("landed DELETE pods/a = 1 times", "ran step = 2 times", "state a.data = "+harness.WriteOnlyMark+"x")
	fixture.WantEqual(t, "the harms", worse.Harms(start, twice), []string{
		"too often: landed DELETE pods/a = 1 times", "too often: ran step = 2 times", "leaked: state a.data", "reverted: " + hotFix,
	})
}
