package trace

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// anyKey stands for an instance key, or an attribute, that is absent or not a
// constant. No real key can be mistaken for it, since it is not UTF-8.
const anyKey = "\xff"

// part is one module call or resource in an address: "module.eks", "data.a.b".
type part struct{ name, key string }

// address is the module calls that lead to a resource, and then the resource.
type address []part

// parseAddress returns nil for text that is not an address.
func parseAddress(text string) address {
	traversal, diags := hclsyntax.ParseTraversalAbs([]byte(text), "", hcl.InitialPos)
	if diags.HasErrors() {
		return nil
	}
	var a address
	var words []string
	for i, word := range steps(traversal) {
		if _, isKey := traversal[i].(hcl.TraverseIndex); isKey && len(a) > 0 {
			a[len(a)-1].key = word
		} else if words = append(words, word); len(words) == nameLength(words[0]) {
			a, words = append(a, part{strings.Join(words, "."), anyKey}), nil
		}
	}
	return a
}

// nameLength is the number of words in a name that starts with this one.
func nameLength(first string) int {
	if first == "data" || first == "ephemeral" {
		return 3
	}
	return 2
}

// steps writes a traversal as text, in which a.b and a["b"] are the same.
func steps(traversal hcl.Traversal) []string {
	words := make([]string, len(traversal))
	for i, step := range traversal {
		words[i] = anyKey
		switch step := step.(type) {
		case hcl.TraverseRoot:
			words[i] = step.Name
		case hcl.TraverseAttr:
			words[i] = step.Name
		case hcl.TraverseIndex:
			words[i] = keyText(step.Key)
		}
	}
	return words
}

func keyText(value cty.Value) string {
	if text, err := convert.Convert(value, cty.String); err == nil && text.IsKnown() && !text.IsNull() {
		return text.AsString()
	}
	return anyKey
}

func (a address) child(name, key string) address { return append(slices.Clip(a), part{name, key}) }

func (a address) withoutKeys() address {
	var bare address
	for _, p := range a {
		bare = bare.child(p.name, anyKey)
	}
	return bare
}

func (a address) covers(instance address) bool {
	return slices.EqualFunc(a, instance, func(p, q part) bool {
		return p.name == q.name && (p.key == anyKey || p.key == q.key)
	})
}

// resource returns the last name, such as "data.a.b", or "".
func (a address) resource() string {
	if len(a) == 0 {
		return ""
	}
	return a[len(a)-1].name
}

// Type returns the resource type in an address.
func Type(instance string) string { return typeOf(parseAddress(instance).resource()) }

func typeOf(resource string) string {
	words := strings.Split(resource, ".")
	return words[max(len(words)-2, 0)]
}

// Managed reports whether an address is that of a managed resource.
func Managed(instance string) bool { return isManaged(parseAddress(instance).resource()) }

// Set is a set of resource instances. Where the configuration picks an instance
// by anything but a constant, it has them all.
type Set []address

// Has reports whether an instance is in the set.
func (s Set) Has(instance string) bool {
	parsed := parseAddress(instance)
	return slices.ContainsFunc(s, func(a address) bool { return a.covers(parsed) })
}

// Names returns the resources' addresses, without instance keys.
func (s Set) Names() []string {
	var names []string
	for _, a := range s {
		var words []string
		for _, p := range a {
			words = append(words, p.name)
		}
		names = append(names, strings.Join(words, "."))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Resource returns an instance's address without keys, as dependencies are stored.
func Resource(instance string) string { return SetOf(instance).Names()[0] }

// SetOf returns the set of one instance, however its address is spelled.
func SetOf(instance string) Set { return Set{parseAddress(instance)} }
