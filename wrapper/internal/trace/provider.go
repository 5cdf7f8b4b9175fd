package trace

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"tfmend/internal/addr"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// provider reads a block's name, such as "provider.helm.blue".
func (c *Config) provider(calls address, name string) addr.Provider {
	local, alias, _ := strings.Cut(strings.TrimPrefix(name, "provider."), ".")
	return addr.Provider{Module: Set{calls}.Names()[0], Type: cmp.Or(c.module(calls).types[local], local), Alias: alias}
}

// Providers lists the provider blocks of every module.
func (c *Config) Providers() []addr.Provider {
	return slices.SortedFunc(maps.Keys(c.settings), func(p, q addr.Provider) int {
		return cmp.Compare(p.String(), q.String())
	})
}

// HasSettings reports whether a provider has a block that sets anything.
func (c *Config) HasSettings(p addr.Provider) bool {
	for name := range c.settings[p] {
		if name != "alias" && name != "version" {
			return true
		}
	}
	return false
}

// ProviderOf returns the provider of a resource, unless it is not in the configuration.
func (c *Config) ProviderOf(instance string) (addr.Provider, bool) {
	a := parseAddress(instance)
	if len(a) == 0 {
		return addr.Provider{}, false
	}
	calls := a[:len(a)-1]
	b := c.module(calls).blocks[a.resource()]
	if b == nil {
		return addr.Provider{}, false
	}
	implied, _, _ := strings.Cut(addr.Type(a.resource()), "_")
	p := c.provider(calls, cmp.Or(providerName(b["provider"]), implied))
	for len(calls) > 0 && !c.HasSettings(p) {
		calls, p = calls[:len(calls)-1], c.passedAs(calls, p)
	}
	return p, true
}

// passedAs returns the caller's provider that a module knows as p.
func (c *Config) passedAs(calls address, p addr.Provider) addr.Provider {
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
