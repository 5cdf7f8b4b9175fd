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

// The error labels its two identities Current and New in a read, Planned and New in an
// apply, and Prior and Planned in a plan.
var identityLabel = lazy.Regexp(`(Current|Prior|Planned|New)Identity:`)

func onlyNullsDiffer(text string) bool {
	// A log viewer may have broken the values at any column.
	parts := identityLabel().Split(strings.ReplaceAll(text, " ", ""), -1)
	if len(parts) != 3 {
		return false
	}
	stored, found := printedFields(parts[1]), printedFields(parts[2])
	if len(stored) != len(found) {
		return false
	}
	differ := false
	for name, was := range stored {
		now, ok := found[name]
		null := strings.HasPrefix(was, "cty.NullVal(") || strings.HasSuffix(was, "<null>")
		if !ok || was != now && !null {
			return false
		}
		differ = differ || was != now
	}
	return differ
}

// SDKv2 prints an object in cty's notation and the plugin framework in that of tftypes.
var printedObjectStart = lazy.Regexp(`^cty\.ObjectVal\(map\[string\]cty\.Value\{`, `^tftypes\.Object\[[^<]*\]<`)

// printedFields splits a printed object into its fields. It returns nil if the object is cut short.
func printedFields(s string) map[string]string {
	start := printedObjectStart().FindString(s)
	if start == "" {
		return nil
	}
	s = s[len(start):]
	fields := map[string]string{}
	depth, from, quoted := 0, 0, false
	for i := 0; i < len(s); i++ {
		c := s[i]
		closes := strings.IndexByte(")]}>", c) >= 0
		switch {
		case quoted && c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case depth == 0 && (c == ',' || closes):
			if name, value, ok := strings.Cut(s[from:i], `":`); ok {
				fields[name] = value
			}
			if closes {
				return fields
			}
			from = i + 1
		case closes:
			depth--
		case strings.IndexByte("([{<", c) >= 0:
			depth++
		}
	}
	return nil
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
