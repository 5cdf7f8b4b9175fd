package rules

import (
	"cmp"
	"fmt"
	"strings"

	"tfmend/internal/shell"
	"tfmend/internal/tfstate"
)

var helmPending = Rule{
	Name: HelmPending, judge: judgeHelmPending, final: true,
	advise: func(v Verdict, s *tfstate.State) string {
		return HelmPendingAdvice(s.Attribute(v.Address, "name"), s.Attribute(v.Address, "namespace"))
	},
}

func judgeHelmPending(m message, _ Set) (Verdict, bool) {
	if m.relayed || !strings.Contains(m.text, "another operation (install/upgrade/rollback) is in progress") {
		return Verdict{}, false
	}
	return Verdict{Rule: HelmPending, Advice: HelmPendingAdvice("", "")}, true
}

// HelmPendingAdvice gives the commands that free a release stuck in a pending state. An empty
// argument becomes a placeholder.
func HelmPendingAdvice(release, namespace string) string {
	target := shell.Quote(cmp.Or(release, "RELEASE"), "--namespace", cmp.Or(namespace, "NAMESPACE"))
	return fmt.Sprintf("an interrupted operation left the release pending; check with `helm history %[1]s` "+
		"that nobody is still working on it, run `helm rollback %[1]s`, then apply again "+
		"(a first install has nothing to roll back to: `helm uninstall %[1]s`)", target)
}
