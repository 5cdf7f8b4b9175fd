package rules

import (
	"slices"
	"strings"

	"tfmend/internal/lazy"
	"tfmend/internal/tfstate"
)

var nullIdentity = Rule{
	Name: NullIdentity, Asks: Repair, Cause: "its identity was null",
	Edit:   "its identity was stored as null; removed it from the state, for the provider to store again",
	Action: "removed-identity",
	match:  func(m message) bool { return identityChanged.match(m) && onlyNullsDiffer(m.text) },
	retry:  always,
	advice: advise("a failed create or update stored an identity of nulls; " +
		"`terraform mend state` removes it, and the next refresh stores the real one"),
}

// SDKv2 prints a value as cty.StringVal("a"), and the plugin framework as tftypes.String<"a">.
const printedPrimitive = `((cty\.\w+\(|<)("([^"\\]|\\.)*"|[\w.-]+)[)>]|cty\.(True|False))`

var (
	// The error labels its two identities Current and New in a read, Planned and New in an
	// apply, and Prior and Planned in a plan.
	identityLabel = lazy.Regexp(`(Current|Prior|Planned|New)Identity:`)
	// A field of an identity is a primitive, or a list of them.
	printedValue = lazy.Regexp(printedPrimitive, `cty\.NullVal\(cty\.List\(cty\.\w+\)\)`,
		`cty\.ListVal\(\[\]cty\.Value\{(`+printedPrimitive+`,?)*\}\)`, `<(tftypes\.\w+`+printedPrimitive+`,?)*>`)
)

// onlyNullsDiffer reports whether the two identities in an error are the same but for nulls in the stored one.
func onlyNullsDiffer(text string) bool {
	// A log viewer may have broken the values at any column.
	parts := identityLabel().Split(strings.ReplaceAll(text, " ", ""), -1)
	if len(parts) != 3 {
		return false
	}
	storedShape, stored := splitValues(parts[1])
	foundShape, found := splitValues(parts[2])
	whole := strings.HasSuffix(storedShape, "})") || strings.HasSuffix(storedShape, ">")
	// The error may go on after the second identity.
	if !whole || !strings.HasPrefix(foundShape, storedShape) || len(found) < len(stored) {
		return false
	}
	for i, was := range stored {
		if was != found[i] && was != "<null>" && !strings.HasPrefix(was, "cty.NullVal(") {
			return false
		}
	}
	return !slices.Equal(stored, found[:len(stored)])
}

// splitValues takes the values out of a printed object. Its names and brackets remain as its shape.
func splitValues(printed string) (shape string, values []string) {
	return printedValue().ReplaceAllString(printed, "?"), printedValue().FindAllString(printed, -1)
}

// DropNullIdentities removes each identity whose values are all null, and the
// identity of each instance named in reported, for which a provider has said
// that only null fields differ. The provider stores a whole one at its next
// read. identity_schema_version stays, as Terraform always writes it. An identity
// that the provider would only store as null again stays too, until it is reported.
func DropNullIdentities(s *tfstate.State, reported ...string) []Edit {
	var edits []Edit
	for _, o := range s.Objects() {
		some, all := tfstate.NullFields(o.Get("identity"))
		named := o.Deposed() == "" && slices.Contains(reported, o.Address())
		if all && !keepsNullIdentity(o) || some && named {
			o.Set("identity", "")
			edits = append(edits, Edit{NullIdentity, o.Address()})
		}
	}
	return edits
}

// keepsNullIdentity reports whether the object works with a null identity, and gets one from every
// refresh. The kubernetes provider does not read a Secret back if its data is write-only.
func keepsNullIdentity(o *tfstate.Object) bool {
	return strings.HasPrefix(o.Type(), "kubernetes_secret") &&
		(o.Attribute("data_wo_revision").Int() > 0 || o.Attribute("binary_data_wo_revision").Int() > 0)
}
