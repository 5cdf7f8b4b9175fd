package rules

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	tfjson "github.com/hashicorp/terraform-json"
)

// values has the shape that a provider's schema gives it.
type values = map[string]any

func change(address, actions string, before, after any) tfjson.ResourceChange {
	typ, _, _ := strings.Cut(address, ".")
	c := &tfjson.Change{Before: before, After: after}
	for action := range strings.SplitSeq(actions, ",") {
		c.Actions = append(c.Actions, tfjson.Action(action))
	}
	return tfjson.ResourceChange{Address: address, Type: typ, Mode: tfjson.ManagedResourceMode, ProviderName: "p", Change: c}
}

func planOf(t *testing.T, changes ...tfjson.ResourceChange) *Plan {
	t.Helper()
	// The state holds every object that a test names.
	root := &tfjson.StateModule{}
	for i := range 5 {
		root.Resources = append(root.Resources, &tfjson.StateResource{Address: fmt.Sprint("t.n", i)})
	}
	text, err := json.Marshal(struct {
		Version string                  `json:"format_version"`
		Changes []tfjson.ResourceChange `json:"resource_changes"`
		Prior   tfjson.State            `json:"prior_state"`
	}{"1.2", changes, tfjson.State{Values: &tfjson.StateValues{RootModule: root}}})
	if err != nil {
		t.Fatal(err)
	}
	p, err := ParsePlan(bytes.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func (c Comparison) allows() bool { return len(c.Differences)+len(c.Surplus) == 0 }

var someActions = []string{"create", "update", "delete", "delete,create", "create,delete", "forget", "no-op"}

// randomChanges gives the same plan for the same seed.
func randomChanges(seed uint64) (changes []tfjson.ResourceChange, inState []string) {
	r := rand.New(rand.NewPCG(seed, 0))
	object := func(id string) values {
		return values{"id": id, "n": json.Number(fmt.Sprint("9007199254740992", r.IntN(10))), "none": nil, "fixed": true,
			"list": []any{"a", fmt.Sprint(r.Int())}, "block": []any{values{"tags": values{"k": fmt.Sprint(r.Int())}}}}
	}
	for i := range 1 + r.IntN(5) {
		address, actions := fmt.Sprint("t.n", i), someActions[r.IntN(len(someActions))]
		c := change(address, actions, object(address), object(address))
		switch actions {
		case "create":
			c.Change.Before = nil
		case "delete", "forget":
			c.Change.After = nil
		case "no-op":
			c.Change.After = maps.Clone(c.Change.Before.(values))
		}
		if changes = append(changes, c); actions != "create" {
			inState = append(inState, address, `{}`)
		}
	}
	return changes, inState
}

// mutations calls visit once for each single change to a value, undoing each.
func mutations(v any, set func(any), visit func()) {
	try := func(other any) { set(other); visit(); set(v) }
	switch v := v.(type) {
	case values:
		try(nil)
		added := maps.Clone(v)
		added["extra"] = "x"
		try(added)
		for key, child := range v {
			mutations(child, func(other any) { v[key] = other }, visit)
		}
	case []any:
		try(v[1:])
		try(append(slices.Clone(v), v[0]))
		if len(v) > 1 {
			try([]any{v[1], v[0]})
		}
		for i, child := range v {
			mutations(child, func(other any) { v[i] = other }, visit)
		}
	case json.Number:
		try(v + ".5") // the same float
	default:
		try(fmt.Sprint(v, "x"))
		try(values{})
	}
}

func TestAnySingleMutationIsRejected(t *testing.T) {
	for seed := range uint64(30) {
		approved, inState := randomChanges(seed)
		state := parsed(t, stateText(1, inState...))
		r := Resume{Approved: planOf(t, approved...), Progress: &Progress{}, Before: state, Now: state}
		next, _ := randomChanges(seed)
		if result := r.Compare(planOf(t, next...), nil); !result.allows() {
			t.Fatalf("seed %d: the plan itself is refused: %+v", seed, result)
		}
		reject := func(what string, plan ...tfjson.ResourceChange) {
			if r.Compare(planOf(t, plan...), nil).allows() {
				t.Fatalf("seed %d: allowed %s", seed, what)
			}
		}
		reject("another create", append(slices.Clone(next), change("t.other", "create", nil, values{}))...)
		for i := range next {
			c, actions := &next[i], next[i].Change.Actions
			for _, other := range someActions {
				if c.Change.Actions = change("", other, nil, nil).Change.Actions; !slices.Equal(c.Change.Actions, actions) {
					// An update that has nothing left to do has the approved values already.
					if other != "no-op" || !actions.Update() {
						reject(fmt.Sprint(other, " for ", actions), next...)
					}
				}
			}
			c.Change.Actions = actions
			for what, edit := range map[string]func(*tfjson.ResourceChange, *tfjson.Change){
				"a move":    func(m *tfjson.ResourceChange, _ *tfjson.Change) { m.PreviousAddress = "t.elsewhere" },
				"an import": func(_ *tfjson.ResourceChange, v *tfjson.Change) { v.Importing = &tfjson.Importing{ID: "x"} },
			} {
				mutant, v := slices.Clone(next), *c.Change
				mutant[i].Change = &v
				edit(&mutant[i], &v)
				reject(what, mutant...)
			}
			if actions.NoOp() {
				continue
			}
			for what, edit := range map[string]func(*tfjson.ResourceChange, *tfjson.Change){
				"another address":  func(m *tfjson.ResourceChange, _ *tfjson.Change) { m.Address += "[0]" },
				"a deposed key":    func(m *tfjson.ResourceChange, _ *tfjson.Change) { m.DeposedKey = "01" },
				"another provider": func(m *tfjson.ResourceChange, _ *tfjson.Change) { m.ProviderName = "q" },
				"another object":   func(_ *tfjson.ResourceChange, v *tfjson.Change) { v.Before = values{"id": "newer"} },
				"an unknown value": func(_ *tfjson.ResourceChange, v *tfjson.Change) { v.AfterUnknown = true },
			} {
				mutant, v := slices.Clone(next), *c.Change
				mutant[i].Change = &v
				edit(&mutant[i], &v)
				reject(fmt.Sprint(what, " in ", actions), mutant...)
			}
			reject(fmt.Sprint("a dropped ", actions), slices.Delete(slices.Clone(next), i, i+1)...)
			mutations(c.Change.After, func(v any) { c.Change.After = v }, func() { reject(fmt.Sprint("the values ", c.Change.After), next...) })
		}
	}
}

func TestValuesThatMayDiffer(t *testing.T) {
	update := func(before, after values, unknown any) tfjson.ResourceChange {
		c := change("t.a", "update", before, after)
		c.Change.AfterUnknown = unknown
		return c
	}
	pair := func(name string, value any) values { return values{"name": name, "value": value} }
	for name, c := range map[string]struct {
		approved, next tfjson.ResourceChange
		allowed        bool
	}{
		"unknown, then known": {update(values{}, values{}, values{"v": true}), update(values{}, values{"v": 1}, nil), true},
		"a set reordered":     {update(values{}, values{"set": []any{1, 2}}, nil), update(values{}, values{"set": []any{2, 1}}, nil), true},
		"a list reordered":    {update(values{}, values{"list": []any{1, 2}}, nil), update(values{}, values{"list": []any{2, 1}}, nil), false},
		"refreshed, and left alone by both": {
			update(values{"v": 1, "rv": 7}, values{"v": 2, "rv": 7}, nil), update(values{"v": 1, "rv": 8}, values{"v": 2, "rv": 8}, nil), true},
		"refreshed, and no longer changed": {update(values{"v": 1}, values{"v": 2}, nil), update(values{"v": 3}, values{"v": 3}, nil), false},
		"another element of a set": {
			update(values{"set": []any{pair("x", 0), pair("y", 0)}}, values{"set": []any{pair("x", 1), pair("y", 0)}}, nil),
			update(values{"set": []any{pair("x", 0), pair("y", 0)}}, values{"set": []any{pair("x", 0), pair("y", 1)}}, nil), false},
	} {
		r := Resume{Approved: planOf(t, c.approved), Progress: &Progress{}, IsSet: func(_, _ string, path []string) bool { return path[0] == "set" }}
		if result := r.Compare(planOf(t, c.next), nil); result.allows() != c.allowed {
			t.Errorf("%s: %+v", name, result.Differences)
		}
	}
}

func TestDifferencesHideSensitiveValuesAndKeys(t *testing.T) {
	secret := func(text string) tfjson.ResourceChange {
		c := change("t.a", "create", nil, values{"data": values{text: text}, "plain": text[:3]})
		c.Change.AfterSensitive = values{"data": true}
		return c
	}
	got := fmt.Sprint(Resume{Approved: planOf(t, secret("one-secret")), Progress: &Progress{}}.Compare(planOf(t, secret("two-secret")), nil).Differences)
	if want := `[{t.a data is not as approved (sensitive value)} {t.a plain was approved as "one" and is now "two"}]`; got != want {
		t.Errorf("got %s", got)
	}
}

func TestResumeTellsWhatIsOwed(t *testing.T) {
	const old, changed = `{"attributes": {"id": "1", "v": "old"}}`, `{"attributes": {"id": "1", "v": "new"}}`
	r := Resume{
		Approved: &Plan{Changes: []Change{{Address: "t.a", Action: Update}, {Address: "t.b", Action: Replace}}}, Progress: &Progress{},
		Before: parsed(t, stateText(5, "t.a", old, "t.b", old)), Now: parsed(t, stateText(6, "t.a", changed, "t.b", old)),
	}
	r.Progress.Start("t.a", Update)
	if err := r.CheckCurrent(true); err != nil {
		t.Error(err)
	}
	if r.CheckCurrent(false) == nil || r.CheckOutstanding() == nil {
		t.Error("a state that has moved on, with a failed update in it, was accepted")
	}
	if got := r.Replacements(); !slices.Equal(got, []string{"t.b"}) {
		t.Errorf("the replacements are %v", got)
	}
	if r.NeedsRefresh(nil) || !r.NeedsRefresh([]Edit{{NullIdentity, "t.a"}}) {
		t.Error("only the update of an object that has lost its identity needs a refresh")
	}
}

func TestUntaintTakesOnlyWhatTheRunCreated(t *testing.T) {
	state, progress := parsed(t, stateText(1, "t.a", `{"status": "tainted", "attributes": {}}`)), &Progress{}
	if _, err := state.Untaint("t.a", progress); err == nil {
		t.Error("an object from before the run was untainted")
	}
	progress.Start("t.a", Create)
	if _, err := state.Untaint("t.a", progress); err != nil || state.Find("t.a").Tainted() || !progress.Steps("t.a").Created {
		t.Errorf("the object is still tainted, or its create unfinished: %v", err)
	}
}

func TestCopyOutputsTakesOnlyTheNamedOnes(t *testing.T) {
	state := parsed(t, `{"version": 4, "serial": 1, "outputs": {"a": {"value": 1}, "b": {"value": 1}}}`)
	from := parsed(t, `{"version": 4, "serial": 1, "outputs": {"a": {"value": 2}, "b": {"value": 2}}}`)
	data, changed := state.CopyOutputs(from, []string{"a"})
	if want := `{"version": 4, "serial": 1, "outputs": {"a": {"value": 2}, "b": {"value": 1}}}`; string(data) != want || len(changed) != 1 {
		t.Errorf("got %s, %v", data, changed)
	}
}
