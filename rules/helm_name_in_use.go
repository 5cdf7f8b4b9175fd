package rules

import (
	"cmp"

	"tfmend/internal/shell"
)

// helmNameInUse is the rule for a release that the cluster has and the state lacks. Its commands have
// placeholders, since neither the error nor the state names the release.
var helmNameInUse = Rule{
	Name: HelmNameInUse, overridable: true,
	match: says(`cannot re-?use a name that is still in use`),
	advice: func(m message) string {
		return "the cluster has a release of this name that the state lacks, as after an install that was cut off; " +
			"see `helm status RELEASE --namespace NAMESPACE`. If it is pending-install or failed, and nobody is " +
			"still working on it, run `helm uninstall RELEASE --namespace NAMESPACE` and apply again. " +
			"If it is deployed and yours, run `" +
			shell.Quote("terraform", "import", cmp.Or(m.address, "ADDRESS"), "NAMESPACE/RELEASE") + "`"
	},
}
