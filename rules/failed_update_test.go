package rules

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"tfmend/internal/statetest"
)

func release(value string, revision int, status string) string {
	return fmt.Sprintf(`{"attributes": {"id": "app", "set": %q, "status": %q, "metadata": [{"revision": %d, "values": "{}"}]}}`, value, status, revision)
}

func TestRollBack(t *testing.T) {
	const old, changed = `{"attributes": {"id": "1", "v": "old"}, "private": "a"}`, `{"attributes": {"id": "1", "v": "new"}, "private": "b"}`
	deployed := release("old", 1, "deployed")
	for name, c := range map[string]struct {
		from, to, before, now string
		blind, restored       bool
	}{
		"stored as done":                   {"t.a", "t.a", old, changed, false, true},
		"moved as well":                    {"t.b", "t.a", old, changed, false, true},
		"stored as it was":                 {"t.a", "t.a", old, old, false, false},
		"another object":                   {"t.a", "t.a", old, `{"attributes": {"id": "2", "v": "new"}}`, false, false},
		"not a release":                    {"t.a", "t.a", old, changed, true, false},
		"a release":                        {"helm_release.a", "helm_release.a", deployed, release("new", 1, "deployed"), true, true},
		"a failed upgrade":                 {"helm_release.a", "helm_release.a", deployed, release("new", 2, "failed"), true, true},
		"a real upgrade":                   {"helm_release.a", "helm_release.a", deployed, release("new", 2, "deployed"), true, false},
		"a replaced release":               {"helm_release.a", "helm_release.a", deployed, strings.Replace(release("new", 1, "deployed"), "{}", "new", 1), true, false},
		"rolled back by hand, then failed": {"helm_release.a", "helm_release.a", deployed, release("new", 2, "deployed"), false, true},
	} {
		t.Run(name, func(t *testing.T) {
			before := statetest.Parse(t, statetest.Text(1, c.from, c.before, "other.done", old))
			now := statetest.Parse(t, statetest.Text(2, c.to, c.now, "other.done", changed))
			want := statetest.Text(2, c.to, map[bool]string{true: c.before, false: c.now}[c.restored], "other.done", changed)

			var edits []Edit
			if c.blind {
				edits = RollBackReleases(now, Releases(before))
			} else {
				edits = RollBack(now, before, []string{c.to})
			}

			if diff := cmp.Diff(want, string(now.Bytes())); diff != "" || (len(edits) == 1) != c.restored {
				t.Errorf("edits %v\n%s", edits, diff)
			}
		})
	}
}
