package rules

import (
	"cmp"
	"strings"

	"tfmend/internal/shell"
)

// missingIdentity is the rule for a provider that returns no identity where it must.
var missingIdentity = Rule{
	Name: MissingIdentity, overridable: true,
	match: contains(`^Missing Resource Identity After \w`),
	advice: func(m message) string {
		if !strings.HasPrefix(m.text, "Missing Resource Identity After Read") {
			return "the provider returned no identity, which is a fault of its own, " +
				"and the change may have been made; upgrade the provider, and plan again to see what is left"
		}
		return "the provider returned no identity, as some do for an object that was stored without one and then " +
			"deleted outside Terraform; upgrade the provider, or check that the object is gone and run `" +
			shell.Quote("terraform", "state", "rm", cmp.Or(m.address, "ADDRESS")) + "`"
	},
}
