package rules

import (
	"fmt"
	"strings"
)

func judgeHelmPending(m message, _ Set) (Verdict, bool) {
	if m.relayed || !strings.Contains(m.text, "another operation (install/upgrade/rollback) is in progress") {
		return Verdict{}, false
	}
	return Verdict{Rule: HelmPending, Advice: HelmPendingAdvice("", "")}, true
}

// HelmPendingAdvice gives the commands that free a release stuck in a pending state. An empty
// argument becomes a placeholder.
func HelmPendingAdvice(release, namespace string) string {
	target := shellWordOr(release, "RELEASE") + " --namespace " + shellWordOr(namespace, "NAMESPACE")
	return fmt.Sprintf("an interrupted operation left the release pending; check with `helm history %[1]s` "+
		"that nobody is still working on it, run `helm rollback %[1]s`, then apply again "+
		"(a first install has nothing to roll back to: `helm uninstall %[1]s`)", target)
}

var plainShellWord = lazily(`^[\w.-]+$`)

func shellWordOr(word, placeholder string) string {
	switch {
	case word == "":
		return placeholder
	case plainShellWord().MatchString(word):
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
