package rules

import (
	"slices"

	"tfmend/internal/addr"
	"tfmend/internal/lazy"
	"tfmend/internal/tfstate"
)

// undecodableIdentity is the rule for an identity that another version of its provider stored.
var undecodableIdentity = Rule{
	Name: UndecodableIdentity, Asks: Repair,
	Cause:  "the provider cannot decode an identity that another version stored",
	Edit:   "its identity may be one that this version of the provider cannot decode; removed it from the state",
	Action: "removed-identity",
	match:  func(m message) bool { return unknownField().MatchString(m.text) },
	retry:  always,
	advice: advise("another version of the provider stored identities that this one cannot decode, " +
		"as after a downgrade; a plan through tfmend removes them from the state, " +
		"and going back to that version works too"),
}

// unknownField captures the field that the provider's identity schema lacks.
var unknownField = lazy.Regexp(`failed to decode identity: unsupported attribute "(\w+)"`)

// dropUndecodableIdentities goes by the fields that the errors name, because they name no address. Terraform
// did not get as far as the objects that depend on those, so the same provider's identities go from them too.
func dropUndecodableIdentities(s *tfstate.State, fields []string) (edits []Edit) {
	// A state lists all of an object's dependencies, direct or not, and without instance keys.
	type owned struct{ provider, resource string }
	refused := map[owned]bool{}
	for _, o := range s.Objects() {
		if slices.ContainsFunc(fields, func(field string) bool { return o.Get("identity." + field).Exists() }) {
			refused[owned{providerName(o), addr.Resource(o.Address())}] = true
		}
	}
	for _, o := range s.Objects() {
		provider := providerName(o)
		affected := refused[owned{provider, addr.Resource(o.Address())}]
		for _, dependency := range o.Dependencies() {
			affected = affected || refused[owned{provider, dependency}]
		}
		if affected && o.Get("identity").IsObject() {
			o.Set("identity", "")
			edits = append(edits, Edit{UndecodableIdentity, o.Address()})
		}
	}
	return edits
}

// providerName is the same for every configuration of one provider.
func providerName(o *tfstate.Object) string {
	provider, _, _ := addr.ParseProvider(o.Provider())
	return provider.Type
}
