package trace

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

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

// ParseProvider reads a provider's address as a state or an error has it:
// module.a.provider["host/namespace/type"].alias.
func ParseProvider(text string) (Provider, bool) {
	module, rest, _ := strings.Cut(text, `provider["`)
	source, alias, found := strings.Cut(rest, `"]`)
	// A module called "provider" may have a key too, but a source has slashes.
	if !found || !strings.Contains(source, "/") || strings.Count(module, ".")%2 != 0 {
		return Provider{}, false
	}
	alias, _, _ = strings.Cut(strings.TrimPrefix(alias, "."), "[") // OpenTofu's instance key
	return Provider{strings.TrimSuffix(module, "."), path.Base(source), alias}, true
}

// provider reads a block's name, such as "provider.helm.blue".
func (c *Config) provider(calls address, name string) Provider {
	local, alias, _ := strings.Cut(strings.TrimPrefix(name, "provider."), ".")
	return Provider{Set{calls}.Names()[0], cmp.Or(c.module(calls).types[local], local), alias}
}

// Providers lists the provider blocks of every module.
func (c *Config) Providers() []Provider {
	return slices.SortedFunc(maps.Keys(c.settings), func(p, q Provider) int { return cmp.Compare(p.String(), q.String()) })
}

// HasSettings reports whether a provider has a block that sets anything.
func (c *Config) HasSettings(p Provider) bool {
	for name := range c.settings[p] {
		if name != "alias" && name != "version" {
			return true
		}
	}
	return false
}

// ProviderOf returns the provider of a resource, unless it is not in the configuration.
func (c *Config) ProviderOf(instance string) (Provider, bool) {
	a := parseAddress(instance)
	if len(a) == 0 {
		return Provider{}, false
	}
	calls := a[:len(a)-1]
	b := c.module(calls).blocks[a.resource()]
	if b == nil {
		return Provider{}, false
	}
	implied, _, _ := strings.Cut(typeOf(a.resource()), "_")
	p := c.provider(calls, cmp.Or(providerName(b["provider"]), implied))
	for len(calls) > 0 && !c.HasSettings(p) {
		calls, p = calls[:len(calls)-1], c.passedAs(calls, p)
	}
	return p, true
}

// passedAs returns the caller's provider that a module knows as p.
func (c *Config) passedAs(calls address, p Provider) Provider {
	caller := calls[:len(calls)-1]
	if passed, ok := c.module(caller).blocks[calls.resource()]["providers"].(*hclsyntax.ObjectConsExpr); ok {
		for _, item := range passed.Items {
			if c.provider(calls, providerName(item.KeyExpr)) == p {
				return c.provider(caller, providerName(item.ValueExpr))
			}
		}
	}
	p.Module = Set{caller}.Names()[0]
	return p
}

// providerName reads a reference such as helm.blue. It returns "" for nil.
func providerName(e expr) string {
	if e = unquoted(e); e == nil {
		return ""
	}
	if keyed, ok := e.(*hclsyntax.IndexExpr); ok { // OpenTofu's helm.blue[each.key]
		e = keyed.Collection
	}
	traversal, _ := hcl.AbsTraversalForExpr(e) // Terraform has accepted it
	return strings.Join(steps(traversal[:min(len(traversal), 2)]), ".")
}
