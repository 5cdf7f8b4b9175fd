package rules

import (
	"slices"

	"github.com/tidwall/gjson"

	"tfmend/internal/tfstate"
)

// Edit is one change that a rule made to a state.
type Edit struct {
	Rule    string `json:"rule"`
	Address string `json:"address"`
}

// DropNullIdentities removes each identity whose values are all null, and the
// identity of each instance named in reported, for which a provider has said
// that only null fields differ. The provider stores a whole one at its next
// read. identity_schema_version stays, as Terraform always writes it. An identity
// that the provider would only store as null again stays too, until it is reported.
func DropNullIdentities(s *tfstate.State, reported ...string) []Edit {
	var edits []Edit
	for _, o := range s.Objects() {
		nulls, fields := 0, 0
		if identity := o.Get("identity"); identity.IsObject() {
			identity.ForEach(func(_, value gjson.Result) bool {
				fields++
				if value.Type == gjson.Null {
					nulls++
				}
				return true
			})
		}
		named := o.Deposed() == "" && slices.Contains(reported, o.Address())
		if nulls > 0 && (nulls == fields && !keepsNullIdentity(o) || named) {
			o.Set("identity", "")
			edits = append(edits, Edit{NullIdentity, o.Address()})
		}
	}
	return edits
}
