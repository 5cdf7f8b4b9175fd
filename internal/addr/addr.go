// Package addr is the one parser of Terraform's addresses. It is written by
// hand because it runs on every line of an apply's output, and because rules
// must not link HCL's parser.
package addr

import (
	"fmt"
	"path"
	"strconv"
	"strings"
	"unicode"
)

// Part is one module call or resource in an address.
type Part struct {
	// Name is as in "module.eks", "aws_vpc.main" or "data.aws_region.here".
	Name string
	// Key is the instance key without quotes or escapes. It counts only if Keyed is set.
	Key   string
	Keyed bool
}

// Parse splits the address of a module or resource instance. It returns nil for any other text.
func Parse(text string) []Part {
	var parts []Part
	for text = strings.TrimSpace(text); text != ""; {
		name, rest := cutName(text)
		if name == "" {
			return nil
		}
		part := Part{Name: name}
		if inside, keyed := strings.CutPrefix(rest, "["); keyed {
			if part.Key, rest, part.Keyed = cutKey(inside); !part.Keyed {
				return nil
			}
		}
		parts = append(parts, part)
		var more bool
		if text, more = strings.CutPrefix(rest, "."); more == (text == "") {
			return nil
		}
	}
	return parts
}

// NameLength is the number of words in a name that starts with this word.
func NameLength(first string) int {
	if first == "data" || first == "ephemeral" {
		return 3
	}
	return 2
}

func cutName(text string) (name, rest string) {
	first, _, _ := strings.Cut(text, ".")
	rest = text
	for i := range NameLength(first) {
		if i > 0 {
			var dotted bool
			if rest, dotted = strings.CutPrefix(rest, "."); !dotted {
				return "", text
			}
		}
		after := strings.TrimLeftFunc(rest, func(r rune) bool {
			return r == '_' || r == '-' || r > unicode.MaxASCII || unicode.IsLetter(r) || unicode.IsDigit(r)
		})
		if after == rest {
			return "", text
		}
		rest = after
	}
	return text[:len(text)-len(rest)], rest
}

// cutKey reads what follows an opening bracket, up to and including the closing one.
func cutKey(text string) (key, rest string, ok bool) {
	text = strings.TrimLeft(text, " ")
	if quoted, err := strconv.QuotedPrefix(text); err == nil && text[0] == '"' {
		key, _ = strconv.Unquote(quoted) // QuotedPrefix has checked it
		key, rest = strings.NewReplacer("$${", "${", "%%{", "%{").Replace(key), text[len(quoted):]
	} else if rest = strings.TrimLeft(text, "0123456789"); rest != text {
		key = text[:len(text)-len(rest)]
	} else {
		return "", text, false
	}
	rest, ok = strings.CutPrefix(strings.TrimLeft(rest, " "), "]")
	return key, rest, ok
}

// Cut splits off the address that a line of Terraform's output starts with. It
// returns no address if the line starts with anything else.
func Cut(line string) (address, rest string) {
	end, quoted := 0, false
	for ; end < len(line) && (quoted || line[end] != ' ' && line[end] != ':'); end++ {
		if line[end] == '"' {
			quoted = !quoted
		} else if quoted && line[end] == '\\' {
			end++
		}
	}
	if quoted || !strings.Contains(line[:end], ".") {
		return "", line
	}
	return line[:end], line[end:]
}

// resourceWords returns the words of the resource that an address ends in, if it ends in one.
func resourceWords(address string) []string {
	parts := Parse(address)
	if len(parts) == 0 || strings.HasPrefix(parts[len(parts)-1].Name, "module.") {
		return nil
	}
	return strings.Split(parts[len(parts)-1].Name, ".")
}

// Type returns the resource type in an address, or "".
func Type(address string) string {
	if words := resourceWords(address); words != nil {
		return words[len(words)-2]
	}
	return ""
}

// Managed reports whether an address is that of a managed resource.
func Managed(address string) bool { return len(resourceWords(address)) == 2 }

// Data reports whether an address is that of a data source.
func Data(address string) bool {
	words := resourceWords(address)
	return len(words) == 3 && words[0] == "data"
}

// Resource returns an address without its instance keys, as a state stores dependencies.
func Resource(address string) string {
	var names []string
	for _, part := range Parse(address) {
		names = append(names, part.Name)
	}
	return strings.Join(names, ".")
}

// Provider is one configuration of a provider, whether or not it has a block.
type Provider struct {
	// Module is empty for the root, and otherwise as in "module.a.module.b".
	Module string
	// Type is the last word of the provider's source address.
	Type, Alias string
}

func (p Provider) String() string {
	return strings.Trim(p.Module+".provider."+p.Type+"."+p.Alias, ".")
}

// ParseProvider reads a provider's address as a state, a plan or an error has
// it: module.a.provider["host/namespace/type"].alias. It also returns the source
// address between the quotes.
func ParseProvider(text string) (p Provider, source string, ok bool) {
	module, rest, _ := strings.Cut(text, `provider["`)
	source, alias, found := strings.Cut(rest, `"]`)
	// A module called "provider" may have a key too. It stands after an odd number of dots.
	if !found || strings.Count(module, ".")%2 != 0 {
		return Provider{}, "", false
	}
	alias, _, _ = strings.Cut(strings.TrimPrefix(alias, "."), "[") // OpenTofu's instance key
	return Provider{strings.TrimSuffix(module, "."), path.Base(source), alias}, source, true
}

// QuoteKey writes a string key in brackets, as Terraform does. HCL's quoting
// differs from Go's and JSON's. hclwrite does the same job, but linking it adds
// half a millisecond to every command.
func QuoteKey(key string) string {
	var b strings.Builder
	for i, r := range key {
		switch at := strings.IndexRune("\n\r\t\"\\", r); {
		case at >= 0:
			b.WriteString(`\` + `nrt"\`[at:at+1])
		case (r == '$' || r == '%') && strings.HasPrefix(key[i+1:], "{"):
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
}
