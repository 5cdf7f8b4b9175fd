// Package trace finds what a provider block or a resource takes its values from. It reads the
// configuration itself, since a plan's JSON leaves locals out.
//
// A [Config] holds every module's blocks, and evaluates nothing but constants. Two walks run over it.
// A follower goes after one value, through locals, modules and data sources, and keeps track of the
// attribute and instance that are wanted: reads.go and dependencies.go use it. A graph takes whole blocks,
// as Terraform does for a -target: targets.go uses it to choose the cheapest one.
//
// Where an expression is too dynamic to follow, the answer has too much in it, and never too little.
package trace

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"tfmend/internal/addr"
	"tfmend/wrapper/internal/config"
)

// Config is a root module and the modules that it calls.
type Config struct {
	// modules is keyed as init records them: "" for the root, else "a.b".
	modules map[string]*module
	// settings holds every module's provider blocks.
	settings map[addr.Provider]block
}

// scope is where an expression is written.
type scope struct {
	calls address
	// key and forEach are those of the block's instance, for each.* and count.index.
	key     string
	forEach expr
	// shared is the local, module call or module output that the expression belongs to. It is
	// empty inside a resource, which has its values to itself.
	shared string
}

// Load reads a configuration from its text.
func Load(sources config.Sources) (*Config, error) {
	c := &Config{modules: map[string]*module{}, settings: map[addr.Provider]block{}}
	return c, c.load(nil, sources)
}

// load follows the module calls, since init's record keeps some modules that are gone.
func (c *Config) load(calls address, sources config.Sources) error {
	key := moduleKey(calls)
	m, err := readModule(sources[key])
	if err != nil {
		return err
	}
	c.modules[key] = m
	for name, b := range m.blocks {
		switch kind, _, _ := strings.Cut(name, "."); kind {
		case "module":
			err = cmp.Or(err, c.load(calls.child(name, anyKey), sources))
		case "provider":
			c.settings[c.provider(calls, name)] = b
		}
	}
	return err
}

// module returns the module that these calls lead to. One that is no longer in
// the configuration is empty.
func (c *Config) module(calls address) *module {
	return cmp.Or(c.modules[moduleKey(calls)], &module{})
}

func moduleKey(calls address) string {
	var names []string
	for _, call := range calls {
		names = append(names, strings.TrimPrefix(call.name, "module."))
	}
	return strings.Join(names, ".")
}

// blockAt returns the block of a resource instance or a module call, and its scope. It is nil if there is none.
func (c *Config) blockAt(a address) (block, scope) {
	if len(a) == 0 {
		return nil, scope{}
	}
	b := c.module(a.calls()).blocks[a.resource()]
	in := scope{calls: a.calls(), key: a[len(a)-1].key, forEach: b["for_each"]}
	if !a.isResource() {
		in.shared = a.resource()
	}
	return b, in
}

// blocksIn lists, in order, the blocks of a module and of all those that it calls.
func (c *Config) blocksIn(calls address) (all []address) {
	for _, name := range slices.Sorted(maps.Keys(c.module(calls).blocks)) {
		a := calls.child(name, anyKey)
		if all = append(all, a); strings.HasPrefix(name, "module.") {
			all = append(all, c.blocksIn(a)...)
		}
	}
	return all
}

// provider reads a block's name, such as "provider.helm.blue".
func (c *Config) provider(calls address, name string) addr.Provider {
	local, alias, _ := strings.Cut(strings.TrimPrefix(name, "provider."), ".")
	return addr.Provider{Module: calls.name(), Type: cmp.Or(c.module(calls).types[local], local), Alias: alias}
}

// providerBlock returns a provider's arguments as one object, and their scope.
func (c *Config) providerBlock(p addr.Provider) (expr, scope) {
	return c.settings[p].object(), scope{calls: parseAddress(p.Module), key: anyKey}
}

// Providers lists the provider blocks of every module.
func (c *Config) Providers() []addr.Provider { return sorted(maps.Keys(c.settings)) }

// ProvidersInUse lists the provider blocks, and the providers that resources use without one.
func (c *Config) ProvidersInUse() []addr.Provider {
	providers := slices.DeleteFunc(c.Providers(), func(p addr.Provider) bool {
		return p.Module != "" && !c.HasSettings(p) // it only stands for the caller's
	})
	for _, a := range c.blocksIn(nil) {
		if p, found := c.ProviderOf(a.name()); found && a.isResource() {
			providers = append(providers, p)
		}
	}
	return slices.Compact(sorted(slices.Values(providers)))
}

func sorted(providers iter.Seq[addr.Provider]) []addr.Provider {
	return slices.SortedFunc(providers, func(p, q addr.Provider) int { return cmp.Compare(p.String(), q.String()) })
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
	b, in := c.blockAt(a)
	if b == nil {
		return addr.Provider{}, false
	}
	implied, _, _ := strings.Cut(addr.Type(a.resource()), "_")
	p := c.provider(in.calls, cmp.Or(providerName(b["provider"]), implied))
	for calls := in.calls; len(calls) > 0 && !c.HasSettings(p); calls = calls.calls() {
		p = c.passedAs(calls, p)
	}
	return p, true
}

// passedAs returns the caller's provider that a module knows as p.
func (c *Config) passedAs(calls address, p addr.Provider) addr.Provider {
	call, caller := c.blockAt(calls)
	if passed, ok := call["providers"].(*hclsyntax.ObjectConsExpr); ok {
		for _, item := range passed.Items {
			if c.provider(calls, providerName(item.KeyExpr)) == p {
				return c.provider(caller.calls, providerName(item.ValueExpr))
			}
		}
	}
	p.Module = caller.calls.name()
	return p
}

// Repeats reports whether a provider block has OpenTofu's for_each.
func (c *Config) Repeats(p addr.Provider) bool { return c.settings[p].repeated() }

// Public reports whether a root variable is declared, and neither sensitive nor ephemeral.
func (c *Config) Public(variable string) bool {
	b := c.module(nil).blocks["var."+variable]
	return b != nil && constant(b["sensitive"]) != "true" && constant(b["ephemeral"]) != "true"
}
