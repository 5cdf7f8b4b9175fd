package rules

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"
)

// indexSuffix writes an instance key as Terraform does in an address. Strings
// are quoted as HCL, which differs from Go and JSON. hclwrite does the same, but
// linking it adds half a millisecond to every command.
func indexSuffix(key gjson.Result) string {
	switch key.Type {
	case gjson.Number:
		return "[" + key.Raw + "]"
	case gjson.String:
		var b strings.Builder
		for i, r := range key.Str {
			switch at := strings.IndexRune("\n\r\t\"\\", r); {
			case at >= 0:
				b.WriteString(`\` + `nrt"\`[at:at+1])
			case (r == '$' || r == '%') && strings.HasPrefix(key.Str[i+1:], "{"):
				b.WriteString(string(r) + string(r))
			case unicode.IsPrint(r):
				b.WriteRune(r)
			case r <= 0xffff:
				fmt.Fprintf(&b, `\u%04x`, r)
			default:
				fmt.Fprintf(&b, `\U%08x`, r)
			}
		}
		return `["` + b.String() + `"]`
	default:
		return ""
	}
}
