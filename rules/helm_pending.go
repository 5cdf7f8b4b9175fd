package rules

import (
	"cmp"
	"fmt"

	"tfmend/internal/shell"
)

var helmPending = Rule{
	Name: HelmPending, final: true,
	match:  contains(`another operation \(install/upgrade/rollback\) is in progress`),
	advice: func(message) string { return helmPendingAdvice("", "") },
}

// helmPendingAdvice gives the commands that free a release stuck in a pending state. An empty
// argument becomes a placeholder.
func helmPendingAdvice(release, namespace string) string {
	target := shell.Quote(cmp.Or(release, "RELEASE"), "--namespace", cmp.Or(namespace, "NAMESPACE"))
	return fmt.Sprintf("an interrupted operation left the release pending; check with `helm history %[1]s` "+
		"that nobody is still working on it, run `helm rollback %[1]s`, then apply again "+
		"(a first install has nothing to roll back to: `helm uninstall %[1]s`)", target)
}
