package trace

import (
	"slices"
	"strings"

	"tfmend/internal/addr"

	"github.com/hashicorp/hcl/v2"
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
	var a address
	for _, p := range addr.Parse(text) {
		if !p.Keyed {
			p.Key = anyKey
		}
		a = append(a, part{p.Name, p.Key})
	}
	return a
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

// calls returns the module calls that lead to the last part.
func (a address) calls() address { return a[:max(len(a)-1, 0)] }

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

// name writes the address without its instance keys.
func (a address) name() string {
	var words []string
	for _, p := range a {
		words = append(words, p.name)
	}
	return strings.Join(words, ".")
}

// isResource reports whether the address ends in a resource of any mode, and not in another kind of block.
func (a address) isResource() bool {
	kind, _, _ := strings.Cut(a.resource(), ".")
	return !slices.Contains([]string{"local", "var", "output", "module", "provider"}, kind)
}

// resource returns the last name, such as "data.a.b", or "".
func (a address) resource() string {
	if len(a) == 0 {
		return ""
	}
	return a[len(a)-1].name
}

// Set is a set of resource instances. Where the configuration picks an instance
// by anything but a constant, it has them all.
type Set []address

// Has reports whether an instance is in the set.
func (s Set) Has(instance string) bool {
	parsed := parseAddress(instance)
	return slices.ContainsFunc(s, func(a address) bool { return a.covers(parsed) })
}

// Names returns the resources' addresses, without instance keys.
func (s Set) Names() (names []string) {
	for _, a := range s {
		names = append(names, a.name())
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// SetOf returns the set of one instance, however its address is spelled.
func SetOf(instance string) Set { return Set{parseAddress(instance)} }
