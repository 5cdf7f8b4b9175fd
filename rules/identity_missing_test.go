package rules

import (
	"strings"
	"testing"
)

func TestMissingIdentityIsExplained(t *testing.T) {
	for text, advice := range map[string]string{
		"Missing Resource Identity After Read\nThe provider's words.":   `terraform state rm 'acme_rule.a["x y"]'`,
		"Missing Resource Identity After Update: The provider's words.": "may have been made",
	} {
		d := errorAt(`acme_rule.a["x y"]`, text)
		wantVerdict(t, MissingIdentity, false, d)
		if got := (Set{}).Classify(d).Advice; !strings.Contains(got, advice) {
			t.Errorf("%q: want %q in %q", text, advice, got)
		}
		if v := (Set{Custom: retryAnything}).Classify(d); !v.Retry {
			t.Errorf("%q: a team's rule gave %+v", text, v)
		}
	}
}
