package credentials

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestParseAssignments(t *testing.T) {
	got, err := parseAssignments("\ufeff# comment\r\n\r\nexport A=x=y$z\r\n  B=\"two words\" # note\nC='$a\\b'\nTF_VAR_my-name=\nD=\"\"")
	want := map[string]string{"A": "x=y$z", "B": "two words", "C": `$a\b`, "TF_VAR_my-name": "", "D": ""}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
	for _, text := range []string{"secret", `{"key": "secret"}`, `A="secret`, `A="x" secret`, "=secret", "A=secret\x00"} {
		if _, err := parseAssignments("OK=1\n" + text); err == nil || !strings.Contains(err.Error(), "line 2") || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q gives %v", text, err)
		}
	}
}
