//go:build unix

package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// A play is one copy of a scenario on a cluster, while it is being set up.
type play struct {
	scenario
	k *harness.Cluster
}

var usual = variant{terraform: stack.Terraform}

func newPlay(t *testing.T, v variant, providers ...stack.Provider) play {
	t.Helper()
	s := scenario{harness.New(t, v.terraform), v, t}
	p := play{s, s.Cluster()}
	p.Connect(p.k, providers...)
	if v.terraform == stack.OpenTofu {
		p.QualifySources()
	}
	return p
}

// playOf gives back the copy that a run happened in.
func playOf(t *testing.T, run harness.Run) play {
	return play{scenario{run.Trial.Project, usual, t}, run.Trial.Servers[0].(*harness.Cluster)}
}

// A cut makes a cluster's token expire, now or at some request.
type cut func(*harness.Cluster)

func atOnce(k *harness.Cluster) { k.Expire() }

func justBefore(method, object string) cut {
	return func(k *harness.Cluster) { k.ExpireAt(stack.On(method, object)) }
}

func justAfter(method, object string) cut {
	return func(k *harness.Cluster) { k.ExpireAfter(stack.On(method, object)) }
}

// meanwhile also calls f when a request is first refused, before Terraform knows.
func (c cut) meanwhile(f func()) cut {
	return func(k *harness.Cluster) {
		c(k)
		once := sync.OnceFunc(f)
		k.After(stack.Any, func() {
			if len(k.Requests(stack.Expired)) > 0 {
				once()
			}
		})
	}
}

// applying ends the set-up with the apply that is to be cut.
func (p play) applying(at cut, args ...string) harness.Trial {
	if p.json {
		args = append([]string{"-json"}, args...)
	}
	return harness.Trial{
		Project: p.Project,
		Servers: []harness.Server{p.k},
		Args:    append([]string{"apply"}, args...),
		Expire:  func() { at(p.k) },
	}
}

// recovers shows plain Terraform failing on a scenario, and then tfmend ending
// it as if nothing had expired, with one retry.
func recovers(setUp func() harness.Trial, except ...string) harness.Run {
	setUp().Stuck()
	run := harness.Oracle(setUp, except...)
	run.WantApplies(2)
	return run
}

// stops checks that tfmend gives up with a reason, and applies nothing more.
func stops(trial harness.Trial, reason ...string) harness.Run {
	run := trial.Mended()
	run.WantCode(1).WantApplies(1).WantMessage(reason...)
	return run
}

// inParallel runs a test on each of some named cases.
func inParallel[Case any](t *testing.T, cases map[string]Case, test func(*testing.T, Case)) {
	t.Parallel()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}

var bothApprovals = map[string]approval{"saved": bySavedPlan, "auto-approve": byAutoApprove}

// valueVariable is the input that most scenarios change, with toNew.
const (
	valueVariable = "variable \"value\" { default = \"old\" }\n"
	toNew         = "-var=value=new"
)

// dependsOn is the argument of that name.
func dependsOn(addresses ...string) string {
	return "depends_on = [" + strings.Join(addresses, ", ") + "]"
}

// renamedConfigMap is replaced whenever var.value changes, as that is in its name.
func renamedConfigMap(name, value, extra string) string {
	return strings.Replace(configMap(name, value, extra), fmt.Sprintf("= %q", name), `= "`+name+`-${var.value}"`, 1)
}

// tokenFrom makes the providers take their token from an expression.
func (p play) tokenFrom(expression string) {
	p.t.Helper()
	p.Write("providers.tf", fmt.Sprintf("locals { namespace = %q }\n", p.k.Namespace)+
		strings.ReplaceAll(p.providerBlocks(), "data.local_sensitive_file.token.content", expression))
}

func (p play) providerBlocks() string {
	config := p.Read("providers.tf")
	return config[strings.Index(config, "\nprovider "):]
}

// tokenInVariable declares var.token, sets it, and has the refresh command renew it.
func (p play) tokenInVariable() {
	p.t.Helper()
	p.Write("token.tf", `variable "token" { sensitive = true }`)
	p.Setenv("TF_VAR_token", p.k.Token())
	p.Setenv("TFMEND_REFRESH_COMMAND", fmt.Sprintf(`echo "TF_VAR_token=$(cat '%s')"`, p.k.TokenFile()))
}

// handMade creates a ConfigMap behind Terraform's back.
func handMade(k *harness.Cluster, name, value string) {
	k.Create("configmaps", stack.Object{Metadata: stack.Metadata{Name: name}, Data: map[string]string{"value": value}})
}

// edit changes a ConfigMap behind Terraform's back.
func (p play) edit(name, value string) {
	p.k.Patch("configmaps", name, stack.Object{Data: map[string]string{"value": value}})
}

// patch merges JSON into an object of the core API group. Traps may call it.
func (p play) patch(object, change string) {
	path := "/api/v1/namespaces/" + p.k.Namespace + "/" + object
	if err := p.k.Server.Do(http.MethodPatch, path, json.RawMessage(change), nil); err != nil {
		p.t.Error(err)
	}
}

// importBlock imports a ConfigMap to the resource of the same name.
func (p play) importBlock(name string) string {
	return fmt.Sprintf("\nimport {\n  to = kubernetes_config_map.%s\n  id = \"%s/%[1]s\"\n}\n", name, p.k.Namespace)
}

// wantLanded checks all the writes that the command got through, such as "PATCH configmaps/a".
func wantLanded(t *testing.T, run harness.Run, writes ...string) {
	t.Helper()
	wantEqual(t, "the writes that landed", run.Landed(), slices.Sorted(slices.Values(writes)))
}
