package rules

import (
	"strings"
	"testing"
)

func TestHelmPendingIsExplained(t *testing.T) {
	wantVerdict(t, HelmPending, false,
		errorAt("helm_release.web", "Error upgrading chart\nUpgrade failed: another operation (install/upgrade/rollback) is in progress"))
	wantVerdict(t, Unknown, false, errorAt("azurerm_subnet.a", "Another operation on this resource is in progress"))
}

func TestHelmPendingCommands(t *testing.T) {
	for _, c := range [][3]string{
		{"web", "prod", "`helm history web --namespace prod`"},
		{"web", "prod", "`helm rollback web --namespace prod`"},
		{"", "", "`helm rollback RELEASE --namespace NAMESPACE`"},
		{"it's", "$(x)", `helm rollback 'it'\''s' --namespace '$(x)'`},
	} {
		if got := helmPendingAdvice(c[0], c[1]); !strings.Contains(got, c[2]) {
			t.Errorf("%q lacks %q", got, c[2])
		}
	}
}
