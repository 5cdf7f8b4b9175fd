package report

import (
	"strings"
	"testing"
)

func TestOnlyYesApproves(t *testing.T) {
	for answer, want := range map[string]bool{"yes\n": true, "yes\r\n": true, "": false, "y\n": false, "no\nyes\n": false} {
		underGitHub(t, ".", Options{}, false, false, func(r *Reporter) {
			if got := r.Confirm(t.Context(), strings.NewReader(answer), "Go on?"); got != want {
				t.Errorf("%q approves: %t", answer, got)
			}
		})
	}
}
