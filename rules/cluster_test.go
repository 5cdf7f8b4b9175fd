package rules

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestInstancesIncludeDataSources(t *testing.T) {
	s, err := ParseState([]byte(`{"version": 4, "serial": 1, "resources": [
{"module": "module.m[0]", "mode": "data", "type": "a", "name": "b", "provider": "p", "instances": [{"attributes": {}}]},
{"mode": "managed", "type": "c", "name": "d", "provider": "q", "instances": [{"index_key": "${k}", "dependencies": ["e.f"]}]}]}`))
	if err != nil {
		t.Fatal(err)
	}
	want := []Instance{
		{Address: "module.m[0].data.a.b", Provider: "p", Attributes: "{}"},
		{Address: `c.d["$${k}"]`, Provider: "q", Dependencies: []string{"e.f"}},
	}
	if diff := cmp.Diff(want, s.Instances()); diff != "" {
		t.Error(diff)
	}
}

func TestAnAttributeTriggersOnlyIfItChanges(t *testing.T) {
	p, err := ParsePlan(strings.NewReader(`{"format_version": "1.2", "resource_changes": [{"mode": "managed", "change": {
"actions": ["update"], "before": {"id": "a", "pool": [{"size": 1, "zone": "z"}], "status": {"ip": null}},
"after": {"id": "a", "pool": [{"size": 2, "zone": "z"}]}, "after_unknown": {"status": true}}}]}`))
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]bool{"": true, "id": false, "pool": true, "pool 0 size": true, "pool 0 zone": false, "status ip": true} {
		if got := p.Changes[0].Triggers(strings.Fields(path)); got != want {
			t.Errorf("%q triggers: %t, want %t", path, got, want)
		}
	}
}
