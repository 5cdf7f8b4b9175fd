package rules

import (
	"slices"

	"tfmend/internal/lazy"
)

// Microsoft Entra ID gives each refusal a documented code, and the code decides. The words around it
// do not: the Azure CLI ends nearly every refusal by advising `az login`, and an unknown application
// or a wrong secret comes with a 401.
var (
	entraCode = lazy.Regexp(`\bAADSTS(\d+)\b`)

	// The assertion from another identity provider, such as a CI system, has run out.
	entraFederationExpired = []string{"700024", "500133"}
	// The sign-in has run out, or was revoked.
	entraLoginExpired = []string{
		"50078", "50089", "50132", "50133", "50173", "70008", "70043", "70044", "90086", "700081", "700082", "700084",
	}
	// A token or session is refused for one of several reasons, of which age is one.
	entraMayHaveExpired = []string{"50013", "50027", "50058", "50076", "50085", "50139", "70000", "81010", "700020"}
)

// hasEntraCode is the sign of an error that has one of the codes.
func hasEntraCode(codes []string) func(message) bool {
	return func(m message) bool {
		return slices.ContainsFunc(entraCode().FindAllStringSubmatch(m.prose, -1), func(found []string) bool {
			return slices.Contains(codes, found[1])
		})
	}
}

// entraRulesOutExpiry reports whether the error has a code, and only for causes that a new sign-in leaves as they are.
func (m message) entraRulesOutExpiry() bool {
	return entraCode().MatchString(m.prose) &&
		!hasEntraCode(slices.Concat(entraFederationExpired, entraLoginExpired, entraMayHaveExpired))(m)
}
