//go:build unix

package retry

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// A generated configuration has two versions. The first is deployed, and the apply of the second is cut off.
type generated struct {
	resources []generatedResource
	output    string // an expression
	saved     bool
	json      bool
	// rewrites is set if the files that the configuration reads are rewritten as the token expires.
	rewrites bool
}

type generatedResource struct {
	name, kind, action string
	// value is the expression that the second version stores.
	value                  string
	lifecycle, provisioner string
	keys                   []string
	after                  string // an address that it depends on
	inModule, moves        bool
	// drifts is set if someone edits another key of the object after the plan.
	drifts bool
}

// generatedValues are UUIDs where they differ between runs, since the oracle then sees which places agree.
var generatedValues = []string{
	`"new"`, `"new"`, `"new"`, "local.random", "local.time", "local.plan_time", "uuid()",
	`file("a.txt")`, `file("${local.file}.txt")`, "data.local_file.a.content",
}

const generatedPreamble = `
locals {
  random    = uuid()
  time      = uuidv5("dns", timestamp())
  plan_time = uuidv5("dns", plantimestamp())
  file      = "a"
}
data "local_file" "a" { filename = "a.txt" }
`

func generate(random *rand.Rand) generated {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	oneIn := func(n int) bool { return random.IntN(n) == 0 }
	// Few sources in one configuration make it likely that two resources share one.
	values := []string{`"new"`, pick(generatedValues...), pick(generatedValues...)}
	g := generated{output: pick(append(values, `"new"`, `"new"`)...), saved: oneIn(2), json: oneIn(4), rewrites: oneIn(3)}
	for i := range 3 + random.IntN(3) {
		r := generatedResource{
			name: fmt.Sprint("r", i), value: pick(values...), inModule: oneIn(4),
			kind:        pick("kubernetes_config_map", "kubernetes_config_map", "kubernetes_secret_v1", "kubernetes_pod_v1", "terraform_data"),
			action:      pick("create", "create", "update", "update", "replace", "delete"),
			provisioner: pick("", "", "", "", "create", "destroy"),
			lifecycle: pick("", "", "", "", "create_before_destroy = true", "prevent_destroy = true",
				"ignore_changes = [metadata[0].labels]"),
		}
		if i == 0 { // so that there is a request to cut at
			r.kind = "kubernetes_config_map"
		}
		if r.kind == "kubernetes_secret_v1" && oneIn(2) {
			r.value = `uuidv5("dns", ephemeral.random_password.shared.result)`
		}
		if r.lifecycle == "prevent_destroy = true" && r.action != "create" && r.action != "update" ||
			r.kind == "terraform_data" && strings.HasPrefix(r.lifecycle, "ignore") {
			r.lifecycle = ""
		}
		if oneIn(4) {
			r.keys = []string{"plain", pick("[default]", "plain[red]", `a "quoted" key`, "a.b: Creating...", "ünï/çode")}
		}
		if earlier := g.resources[:random.IntN(i+1)]; len(earlier) > 0 && earlier[len(earlier)-1].action != "delete" {
			r.after = earlier[len(earlier)-1].address(2)
		}
		r.moves = r.action != "create" && r.action != "delete" && oneIn(5)
		r.drifts = r.kind == "kubernetes_config_map" && r.action == "update" && oneIn(2)
		g.resources = append(g.resources, r)
	}
	return g
}

func (r generatedResource) label(version int) string {
	if r.moves && version == 2 {
		return r.name + "_moved"
	}
	return r.name
}

func (r generatedResource) address(version int) string {
	if r.inModule {
		return "module." + r.label(version)
	}
	return r.kind + "." + r.label(version)
}

// markedWriteOnly puts the mark before a value. An error quotes the source, so the mark is not spelled out there.
func markedWriteOnly(value string) string {
	return fmt.Sprintf(`"${lower(%q)}${%s}"`, strings.ToUpper(harness.WriteOnlyMark), value)
}

// block writes the resource, which stores value.
func (r generatedResource) block(version int, label, value, extra string) string {
	name, generation := r.name, 1
	if r.action == "replace" {
		generation = version
	}
	if r.keys != nil {
		keys := strings.ReplaceAll(fmt.Sprintf("%q", r.keys), `" "`, `", "`)
		name, extra = name+"-${substr(md5(each.key), 0, 4)}", extra+"\nfor_each = toset("+keys+")"
	}
	metadata := func(more string) string {
		return fmt.Sprintf("metadata {\nname = \"%s-%d\"\nnamespace = local.namespace\n%s\n}\n", name, generation, more)
	}
	body := map[string]string{
		"kubernetes_config_map": metadata("") + fmt.Sprintf(`data = { value = %s, other = "declared" }`, value),
		"kubernetes_secret_v1": metadata("") + fmt.Sprintf("data_wo = { value = %s }\ndata_wo_revision = %d",
			markedWriteOnly(value), version),
		"kubernetes_pod_v1": metadata("annotations = { value = "+value+" }") + podSpec,
		"terraform_data":    fmt.Sprintf("input = %s\ntriggers_replace = %d", value, generation),
	}[r.kind]
	if r.provisioner != "" {
		extra += fmt.Sprintf("\nprovisioner \"local-exec\" {\nwhen = %s\ncommand = \"echo >>%s.runs\"\n}", r.provisioner, r.name)
	}
	return fmt.Sprintf("\nresource %q %q {\n%s\n%s\nlifecycle {\n%s\n}\n}\n", r.kind, label, body, extra, r.lifecycle)
}

// write puts one version of the configuration in the project.
func (g generated) write(p fixture.Play, version int) {
	config := generatedPreamble
	for _, r := range g.resources {
		if r.action == "create" && version == 1 || r.action == "delete" && version == 2 {
			continue
		}
		value, extra := `"old"`, ""
		if version == 2 {
			value = r.value
		}
		if r.after != "" && version == 2 {
			extra = fixture.DependsOn(r.after)
		}
		if r.inModule {
			p.Write(r.name+"/main.tf", fmt.Sprintf("locals { namespace = %q }\nvariable \"value\" { ephemeral = %t }\n",
				p.K.Namespace, strings.Contains(value, "ephemeral"))+r.block(version, "it", "var.value", ""))
			config += fmt.Sprintf("\nmodule %q {\nsource = \"./%s\"\nvalue = %s\n%s\n}\n", r.label(version), r.name, value, extra)
		} else {
			config += r.block(version, r.label(version), value, extra)
		}
		if r.moves && version == 2 {
			config += fmt.Sprintf("\nmoved {\nfrom = %s\nto = %s\n}\n", r.address(1), r.address(2))
		}
	}
	if strings.Contains(config, "ephemeral.") {
		config += "\nephemeral \"random_password\" \"shared\" { length = 16 }\n"
	}
	p.Write("main.tf", config+fmt.Sprintf("\noutput \"it\" { value = %s }\n", g.output))
	if strings.Contains(config, "\nmodule ") {
		p.Terraform("get").WantCode(0)
	}
}

// setUp deploys the first version, and is the apply of the second with an expiry at its nth request.
func (g generated) setUp(t *testing.T, nth int) (fixture.Play, harness.Trial) {
	p := fixture.NewPlay(t, fixture.Variant{Program: stack.Terraform, JSON: g.json}, stack.Kubernetes, stack.Random)
	p.K.StartPods()
	p.Write("a.txt", "approved")
	g.write(p, 1)
	p.Deploy()
	g.write(p, 2)
	args := []string{"-auto-approve"}
	if g.saved {
		args = fixture.BySavedPlan(p.Scenario)
	}
	for _, name := range p.K.Names("configmaps") {
		if slices.ContainsFunc(g.resources, func(r generatedResource) bool { return r.drifts && strings.HasPrefix(name, r.name) }) {
			p.Patch("configmaps/"+name, `{"data": {"other": "hot-fix"}}`)
		}
	}
	at := fixture.Cut(func(k *harness.Cluster) { k.ExpireAt(stack.Nth(nth, stack.Any)) })
	if g.rewrites {
		at = at.Meanwhile(func() { p.Write("a.txt", "rewritten") })
	}
	return p, p.Applying(at, args...)
}

var podWrites = []string{"landed POST pods/", "landed DELETE pods/"}

// runGenerated holds one seed's run to both oracles, and says how it ended.
func runGenerated(t *testing.T, seed uint64) string {
	random := rand.New(rand.NewPCG(seed, 0))
	g := generate(random)
	healthy, trial := g.setUp(t, 0)
	earlier := len(healthy.K.Requests(stack.Any))
	unbroken := trial.Unbroken()
	requests := healthy.K.Requests(stack.Any)[earlier:]
	firstWrite := slices.IndexFunc(requests, stack.Landed)
	nth := 1 + firstWrite + random.IntN(len(requests)-firstWrite)

	p, trial := g.setUp(t, nth)
	defer func() {
		if t.Failed() {
			t.Logf("cut at request %d of %+v\n%s", nth, g, p.Read("main.tf"))
		}
	}()
	run := trial.MendedNoWorse(unbroken, func() harness.Outcome {
		plain, trial := g.setUp(t, nth)
		return trial.Twice(func() { plain.Terraform("apply", "-auto-approve") })
	}, podWrites...)
	for line := range strings.Lines(run.Messages()) {
		if strings.Contains(line, "replacing it") && !slices.ContainsFunc(g.resources, func(r generatedResource) bool {
			return strings.Contains(line, r.address(2)) && r.lifecycle+r.provisioner == ""
		}) {
			t.Errorf("a resource with a lifecycle setting or a provisioner was replaced\n%s", run)
		}
	}
	switch {
	case run.Code == 0 && strings.Contains(run.Messages(), "replacing it"):
		run.WantSame(unbroken, podWrites...)
		return "exit 0: as an unbroken apply, but for the announced replacement of a pod"
	case run.Code == 0:
		run.WantSame(unbroken)
		return "exit 0: as an unbroken apply"
	}
	run.WantCode(1).WantMessage()
	t.Log(run.Messages())
	// A secret may leak only at the next refresh.
	p.Terraform("apply", "-auto-approve", "-refresh-only")
	fixture.WantEqual(t, "the state holds a write-only value", strings.Contains(p.State().Raw, harness.WriteOnlyMark), false)
	if run.Calls.Applies() > 1 {
		return "exit 1: the retry failed"
	}
	return "exit 1: not retried"
}

func TestGeneratedConfigurations(t *testing.T) {
	fixture.InParallel(t, map[string]uint64{"1": 1, "2": 2, "3": 3}, func(t *testing.T, seed uint64) { t.Log(runGenerated(t, seed)) })
}
