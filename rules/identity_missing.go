package rules

import (
	"cmp"

	"tfmend/internal/lazy"
	"tfmend/internal/shell"
)

// MissingIdentity is the rule for a provider that returns no identity where it must.
const MissingIdentity = "missing-identity"

var missingIdentity = Rule{Name: MissingIdentity, judge: judgeMissingIdentity, yields: true}

var missingIdentityText = lazy.Regexp(`^Missing Resource Identity After (\w+)`)

func judgeMissingIdentity(m message, _ Set) (Verdict, bool) {
	match := missingIdentityText().FindStringSubmatch(m.text)
	if match == nil {
		return Verdict{}, false
	}
	advice := "the provider returned no identity, which is a fault of its own, and the change may have been made; " +
		"upgrade the provider, and plan again to see what is left"
	if match[1] == "Read" {
		advice = "the provider returned no identity, as some do for an object that was stored without one and then " +
			"deleted outside Terraform; upgrade the provider, or check that the object is gone and run `" +
			shell.Quote("terraform", "state", "rm", cmp.Or(m.address, "ADDRESS")) + "`"
	}
	return Verdict{Rule: MissingIdentity, Advice: advice}, true
}
