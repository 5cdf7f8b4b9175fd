package rules

import (
	"cmp"

	"tfmend/internal/shell"
)

// HelmNameInUse is the rule for a release that the cluster has and the state lacks.
const HelmNameInUse = "helm-name-in-use"

var helmNameInUse = Rule{Name: HelmNameInUse, judge: judgeHelmNameInUse, yields: true}

var saysNameInUse = says(`cannot re-?use a name that is still in use`)

// judgeHelmNameInUse advises commands with placeholders, since neither the error nor the state names the release.
func judgeHelmNameInUse(m message, _ Set) (Verdict, bool) {
	return Verdict{
		Rule: HelmNameInUse,
		Advice: "the cluster has a release of this name that the state lacks, as after an install that was cut off; " +
			"see `helm status RELEASE --namespace NAMESPACE`. If it is pending-install or failed, and nobody is " +
			"still working on it, run `helm uninstall RELEASE --namespace NAMESPACE` and apply again. " +
			"If it is deployed and yours, run `" +
			shell.Quote("terraform", "import", cmp.Or(m.address, "ADDRESS"), "NAMESPACE/RELEASE") + "`",
	}, !m.relayed && saysNameInUse(m)
}
