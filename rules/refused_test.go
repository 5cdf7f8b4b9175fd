package rules

import "testing"

func TestRefusedAtApply(t *testing.T) {
	for detail, want := range map[string]string{
		"When expanding the plan for a_b.c to include new values\nlearned so far during apply":   "a_b.c",
		"When expanding the plan for\nmodule.m[\"x y\"].a_b.c[0] to include\nnew values learned": `module.m["x y"].a_b.c[0]`,
		"When applying changes to a_b.c, provider produced an unexpected new value":              "",
	} {
		d := Diagnostic{Summary: "Provider produced inconsistent final plan", Detail: detail}
		if got := RefusedAtApply(d); got != want {
			t.Errorf("got %q, want %q from %q", got, want, detail)
		}
	}
}
