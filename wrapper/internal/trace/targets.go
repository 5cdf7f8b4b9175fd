package trace

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"tfmend/internal/addr"
)

// A graph is the blocks that Terraform evaluates for a -target, by their addresses without instance keys.
// Unlike a follower it takes each value whole, and includes what is only waited for, as Terraform does.
type graph struct {
	*Config
	nodes map[string]bool
}

func nameOf(a address) string { return Set{a}.Names()[0] }

func (c *Config) newGraph() graph { return graph{c, map[string]bool{}} }

// add adds a block of the module that these calls lead to, and all that it depends on.
func (g graph) add(calls address, name string) {
	b, full := g.module(calls).blocks[name], nameOf(calls.child(name, anyKey))
	if b == nil || g.nodes[full] {
		return
	}
	g.nodes[full] = true
	for inner := calls; len(inner) > 0; inner = inner[:len(inner)-1] {
		call, caller := g.callOf(inner)
		g.addReferences(caller.calls, call["count"], call["for_each"])
		g.addReferences(caller.calls, references(call["depends_on"])...)
	}
	switch kind, variable, _ := strings.Cut(name, "."); kind {
	case "var":
		call, caller := g.callOf(calls)
		g.addReferences(caller.calls, call[variable])
		return
	case "local", "output", "provider":
	default:
		p, _ := g.ProviderOf(full)
		g.addProvider(p)
	}
	g.addReferences(calls, b.object())
	g.addReferences(calls, references(b["depends_on"])...)
}

func (g graph) addProvider(p addr.Provider) {
	if name := "provider " + p.String(); !g.nodes[name] {
		g.nodes[name] = true
		g.addReferences(parseAddress(p.Module), g.settings[p].object())
	}
}

func (g graph) addReferences(calls address, exprs ...expr) {
	for _, e := range exprs {
		if e == nil {
			continue
		}
		for _, traversal := range e.Variables() {
			words := steps(traversal)
			n := min(addr.NameLength(words[0]), len(words))
			name := strings.Join(words[:n], ".")
			if words[0] != "module" {
				g.add(calls, name)
				continue
			}
			inside, rest := calls.child(name, anyKey), words[n:]
			if g.module(calls).blocks[name].repeated() {
				_, rest = shift(rest)
			}
			if output, _ := shift(rest); output != anyKey {
				g.add(inside, "output."+output)
			} else {
				g.eachBlock(inside, g.add)
			}
		}
	}
}

// eachBlock visits, in order, the blocks of a module and of those that it calls.
func (c *Config) eachBlock(calls address, visit func(calls address, name string)) {
	for _, name := range slices.Sorted(maps.Keys(c.module(calls).blocks)) {
		if strings.HasPrefix(name, "module.") {
			c.eachBlock(calls.child(name, anyKey), visit)
		} else {
			visit(calls, name)
		}
	}
}

// programs returns the data sources that run a program when they are read.
func (g graph) programs() (names []string) {
	for name := range g.nodes {
		if typ := addr.Type(name); addr.Data(name) && (typ == "external" || typ == "shell_script") {
			names = append(names, name)
		}
	}
	return names
}

func (c *Config) graphOfProviders(providers []addr.Provider) graph {
	g := c.newGraph()
	for _, p := range providers {
		g.addProvider(p)
	}
	return g
}

// RunsProgram reports whether a plan for a target runs a program that these provider blocks do not need.
func (c *Config) RunsProgram(target string, providers []addr.Provider) bool {
	a, g := parseAddress(target).withoutKeys(), c.graphOfProviders(providers)
	needed := len(g.programs())
	if len(a) > 0 {
		g.add(a[:len(a)-1], a.resource())
	}
	return len(g.programs()) > needed
}

// CheapestTarget returns the resource or data source of a provider block that depends on least, if any runs no
// program that the block does not need. used reports whether the block has anything in the configuration.
func (c *Config) CheapestTarget(p addr.Provider) (target []string, used bool) {
	own := c.graphOfProviders([]addr.Provider{p})
	needed, least := len(own.programs()), 0
	c.eachBlock(nil, func(calls address, name string) {
		kind, _, _ := strings.Cut(name, ".")
		full := nameOf(calls.child(name, anyKey))
		if owner, _ := c.ProviderOf(full); owner != p || slices.Contains([]string{"var", "local", "output", "provider"}, kind) {
			return
		}
		used = true
		g := graph{c, maps.Clone(own.nodes)}
		g.add(calls, name)
		if kind != "ephemeral" && len(g.programs()) == needed && (target == nil || len(g.nodes) < least) {
			target, least = []string{full}, len(g.nodes)
		}
	})
	return target, used
}

// NeedsEphemeral reports whether any of the provider blocks depends on an ephemeral resource.
func (c *Config) NeedsEphemeral(providers []addr.Provider) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(c.graphOfProviders(providers).nodes)), func(name string) bool {
		return strings.HasPrefix(parseAddress(name).resource(), "ephemeral.")
	})
}

// Repeats reports whether a provider block has OpenTofu's for_each.
func (c *Config) Repeats(p addr.Provider) bool { return c.settings[p].repeated() }

// NotConstant stands for a value that only Terraform can work out.
const NotConstant = anyKey

// ClusterArgument returns an argument of a Kubernetes provider's block as text, or "" if it is not set.
func (c *Config) ClusterArgument(p addr.Provider, name string) string {
	settings := c.settings[p].object()
	for _, nested := range []string{"kubernetes", "content"} { // Helm's block, which may be dynamic
		if inner := field(settings, nested); inner != nil {
			settings = inner
		}
	}
	e := field(settings, name)
	if _, written := settings.(*hclsyntax.ObjectConsExpr); !written {
		return NotConstant
	} else if e == nil || hcl.ExprAsKeyword(e) == "null" {
		return ""
	}
	if value, diags := e.Value(nil); !diags.HasErrors() {
		return keyText(value)
	}
	return NotConstant
}

// Constraints returns every version constraint on a type of provider.
func (c *Config) Constraints(providerType string) (constraints []string) {
	for _, m := range c.modules {
		for local, constraint := range m.versions {
			if cmp.Or(m.types[local], local) == providerType {
				constraints = append(constraints, constraint)
			}
		}
	}
	for p, b := range c.settings {
		if p.Type == providerType {
			constraints = append(constraints, constant(b["version"]))
		}
	}
	return slices.DeleteFunc(constraints, func(constraint string) bool { return constraint == "" })
}
