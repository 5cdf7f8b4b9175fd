package rules

import (
	"strings"

	"tfmend/internal/lazy"
	"tfmend/internal/tfstate"
)

var nullIdentity = Rule{
	Name: NullIdentity, judge: judgeNullIdentity, Asks: Repair, Cause: "its identity was null",
	Edit:   "its identity was stored as null; removed it from the state, for the provider to store again",
	Action: "removed-identity",
	mend: func(s *tfstate.State, errs []Diagnostic) []Edit {
		var reported []string
		for _, d := range errs {
			reported = append(reported, d.Address)
		}
		return DropNullIdentities(s, reported...)
	},
}

func judgeNullIdentity(m message, _ Set) (Verdict, bool) {
	return Verdict{
		Rule:  NullIdentity,
		Retry: true,
		Advice: "a failed create or update stored an identity of nulls; " +
			"`terraform mend state` removes it, and the next refresh stores the real one",
	}, m.identityChange() && onlyNullsDiffer(m.text)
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

// keepsNullIdentity reports whether the object works with a null identity, and gets one from every
// refresh. The kubernetes provider does not read a Secret back if its data is write-only.
func keepsNullIdentity(o *tfstate.Object) bool {
	return strings.HasPrefix(o.Type(), "kubernetes_secret") &&
		(o.Attribute("data_wo_revision").Int() > 0 || o.Attribute("binary_data_wo_revision").Int() > 0)
}
