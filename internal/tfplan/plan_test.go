package tfplan

import (
	"strings"
	"testing"
)

func TestAnAttributeTriggersOnlyIfItChanges(t *testing.T) {
	p, err := Parse(strings.NewReader(`{"format_version": "1.2", "resource_changes": [{"mode": "managed", "change": {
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
