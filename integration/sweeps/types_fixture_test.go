//go:build unix && faults

package sweeps

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/rules"
)

// A typeSample is one resource of a type. It should use the arguments that the
// create needs further requests for, as those are what an expiry cuts off.
type typeSample struct {
	name  string
	body  string // of the resource block; local.name is unique to the experiment
	needs string // other blocks, which are applied beforehand

	// waits says that the create waits for minutes until the object is ready.
	// Such a type is safe to keep only if its attributes show the readiness.
	waits bool
	// stalls says that the server can leave the object unready. An experiment
	// then shows whether the create waits.
	stalls bool
	// harmless names facts in which a kept object may differ from a whole one.
	harmless []string
}

// An experiment is one create of a sample, in a module of its own. One run of
// Terraform carries out hundreds of them.
type experiment struct {
	typeSample
	id      string
	allowed int  // how many requests succeed before the credentials end; 0 for all
	stalled bool // the object does not become ready

	mu       sync.Mutex
	counting bool
	requests int
	wrote    bool // a request for a change was let through

	tainted    bool            // after the create
	created    string          // the attributes in the state, after the create
	action     string          // what Terraform planned once it was untainted
	attributes string          // in the state, at the end
	outcome    harness.Outcome // the attributes, and what the server holds
}

func (e *experiment) address() string { return "module." + e.id + "." + e.name + ".it" }

// completed reports whether the provider called the create complete.
func (e *experiment) completed() bool { return !e.tainted && e.created != "null" }

// refuses counts a request, and reports whether it finds the credentials ended.
func (e *experiment) refuses(write bool) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.counting {
		return false
	}
	e.requests++
	ended := e.allowed > 0 && e.requests > e.allowed
	e.wrote = e.wrote || write && !ended
	return ended
}

func (e *experiment) count(on bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.counting = on
}

// A laboratory is a project whose server keeps the experiments apart.
type laboratory struct {
	*harness.Project
	preamble func(*experiment) string            // for the experiment's module
	holdings func(*experiment) map[string]string // as harness.Server's
	mask     func(*experiment, string) string
}

// run makes each create, and then does what keeping a tainted object amounts
// to in plain Terraform: untaint, and apply.
func (lab laboratory) run(t *testing.T, experiments []*experiment) {
	var modules strings.Builder
	for _, e := range experiments {
		fmt.Fprintf(&modules, "module %q { source = \"./%[1]s\" }\n", e.id)
		lab.Write(e.id+"/needs.tf", fmt.Sprintf("locals { name = %q }\n%s\n%s", e.id, lab.preamble(e), e.needs))
	}
	lab.Write("main.tf", modules.String())
	lab.Terraform("get").WantCode(0)
	all := fmt.Sprint("-parallelism=", len(experiments))
	lab.Terraform("apply", "-auto-approve", all).WantCode(0)

	for _, e := range experiments {
		lab.Write(e.id+"/it.tf", fmt.Sprintf("resource %q \"it\" {\n%s\n}\n", e.name, e.body))
	}
	lab.Terraform("plan", "-out=saved", "-refresh=false", all).WantCode(0)
	for _, e := range experiments {
		e.count(true)
	}
	created := lab.Terraform("apply", all, "saved")
	state := lab.State()
	for _, e := range experiments {
		e.count(false)
		instance, stored := state.Instances[e.address()]
		e.tainted, e.created = instance.Tainted(), attributesOf(t, instance)
		if e.allowed == 0 && !e.stalled && (e.tainted || !stored) {
			t.Fatalf("the unbroken create of %s failed\n%s", e.address(), created.Stderr)
		}
	}

	lab.Write("terraform.tfstate", strings.ReplaceAll(state.Raw, `"status": "tainted",`, ""))
	pending := lab.Pending("-out=saved", all)
	// A failure here shows below, as a difference in its own experiment.
	if finished := lab.Terraform("apply", all, "saved"); finished.Code != 0 {
		t.Log(harness.Uncoloured(finished.Stderr))
	}
	lab.Terraform("apply", "-auto-approve", "-refresh-only", all).WantCode(0)
	state = lab.State()
	for _, e := range experiments {
		e.action, e.attributes = pending[e.address()], attributesOf(t, state.Instances[e.address()])
		held := lab.holdings(e)
		held["state"] = e.attributes
		e.outcome = harness.OutcomeOf(held, func(text string) string { return lab.mask(e, text) })
	}
}

func attributesOf(t *testing.T, instance harness.Instance) string {
	attributes, err := json.Marshal(instance.Attributes)
	fixture.WantEqual(t, "encoding the attributes", err, nil)
	return string(attributes)
}

// A measurement holds the experiments on one type.
type measurement struct {
	typeSample
	unbroken []*experiment
	cut      []*experiment // one for each request of the create but the last
	stalled  *experiment   // nil if the server makes every object ready at once
}

// measure creates each sample unbroken, which shows how many requests that takes,
// and then with the credentials ending after each of them.
func measure(t *testing.T, samples []typeSample, open func([]*experiment) laboratory) []*measurement {
	// Whatever differs among the unbroken creates is generated, and is set aside.
	const unbroken = 3
	var measurements []*measurement
	var first, second []*experiment
	for i, sample := range samples {
		m := &measurement{typeSample: sample}
		for n := range unbroken {
			m.unbroken = append(m.unbroken, &experiment{typeSample: sample, id: fmt.Sprintf("x%02du%02d", i, n)})
		}
		if sample.stalls {
			m.stalled = &experiment{typeSample: sample, id: fmt.Sprintf("x%02ds00", i), stalled: true}
			first = append(first, m.stalled)
		}
		measurements, first = append(measurements, m), append(first, m.unbroken...)
	}
	open(first).run(t, first)

	for i, m := range measurements {
		if m.unbroken[0].requests == 0 {
			t.Fatalf("no request of %s was counted", m.name)
		}
		if m.stalled != nil {
			m.waits = m.stalled.tainted
		}
		for n := 1; n < m.unbroken[0].requests; n++ {
			id := fmt.Sprintf("x%02dc%02d", i, n)
			m.cut = append(m.cut, &experiment{typeSample: m.typeSample, id: id, allowed: n})
		}
		second = append(second, m.cut...)
	}
	open(second).run(t, second)
	return measurements
}

// fault says how an object that was cut off ended unlike an unbroken one, if it did.
func (m *measurement) fault(e *experiment) string {
	if e.action != "" && e.action != "update" {
		return "the next plan is to " + e.action + " it"
	}
	want := m.unbroken[0].outcome
	var generated []string
	for _, other := range m.unbroken[1:] {
		generated = append(generated, other.outcome.Differences(want)...)
	}
	name := func(difference string) string {
		name, _, _ := strings.Cut(difference[len("+ "):], " = ")
		return name
	}
	return strings.Join(slices.DeleteFunc(e.outcome.Differences(want, m.harmless...), func(difference string) bool {
		return slices.ContainsFunc(generated, func(other string) bool { return name(other) == name(difference) })
	}), "; ")
}

// lacking names the attributes that an unbroken create fills in, and that e's left empty.
func (m *measurement) lacking(e *experiment) (names []string) {
	empty := func(value gjson.Result) bool { return slices.Contains([]string{"", "[]", "{}"}, value.String()) }
	for name, value := range gjson.Parse(m.unbroken[0].created).Map() {
		if !empty(value) && empty(gjson.Get(e.created, name)) {
			names = append(names, name)
		}
	}
	return names
}

// whyNotKeep gives the reason that a type is not safe to keep, or "" if it is.
func (m *measurement) whyNotKeep() string {
	tainted := slices.DeleteFunc(slices.Clone(m.cut), func(e *experiment) bool { return !e.tainted })
	if len(tainted) == 0 {
		return "no expiry leaves it tainted"
	}
	for _, e := range tainted {
		if fault := m.fault(e); fault != "" {
			return fmt.Sprintf("after request %d: %.600s", e.allowed, fault)
		}
	}
	ready := rules.TypeOf(m.name).Ready
	switch {
	case ready == nil && m.waits:
		return "its create waits, and the table cannot tell when it is ready"
	case ready != nil && !ready(m.unbroken[0].attributes):
		return "the table calls a finished one unready"
	case ready != nil && m.stalled != nil && ready(m.stalled.attributes):
		return "the table calls a stalled one ready"
	}
	return ""
}

// wantTableAgrees checks that the table of resource types keeps exactly the
// types that were measured as safe to keep.
func wantTableAgrees(t *testing.T, measurements []*measurement) {
	for _, m := range measurements {
		why := m.whyNotKeep()
		t.Logf("%s, %d requests: %s", m.name, m.unbroken[0].requests, cmp.Or(why, "safe to keep"))
		listed := rules.TypeOf(m.name)
		if listed.Keep && !slices.ContainsFunc(m.cut, func(e *experiment) bool { return e.tainted }) {
			t.Errorf("%s: the table keeps it, with nothing to show for that", m.name)
		}
		if lost := len(m.cut) > 0 && m.cut[0].wrote && m.cut[0].created == "null"; lost != (listed.MadeBy != "") {
			t.Errorf("%s: its first request makes an object that is not stored: %t; the table disagrees", m.name, lost)
		}
		// The retry keeps no block with a write-only argument, whatever the table says of its type.
		writeOnly := strings.Contains(m.body, "_wo")
		for _, e := range m.cut {
			if e.tainted && !writeOnly && listed.Keep != (why == "") {
				t.Errorf("%s, after request %d: the table keeps it: %t", m.name, e.allowed, listed.Keep)
			}
			if lacks := m.lacking(e); listed.HalfRead(e.created) != (len(lacks) > 0) && e.completed() {
				t.Errorf("%s is reported complete after request %d and lacks %q, which the table does not agree with",
					m.name, e.allowed, lacks)
			}
			// The provider loses these whatever tfmend does, as it stores nothing to keep.
			if fault := m.fault(e); !e.tainted && e.wrote && fault != "" {
				t.Logf("    not tainted after request %d, yet %.300s", e.allowed, fault)
			}
		}
	}
}

// chosen narrows the samples to the types that the regular expression TEST_TYPES matches.
func chosen(samples []typeSample) []typeSample {
	pattern := regexp.MustCompile(os.Getenv("TEST_TYPES"))
	return slices.DeleteFunc(slices.Clone(samples), func(s typeSample) bool { return !pattern.MatchString(s.name) })
}
