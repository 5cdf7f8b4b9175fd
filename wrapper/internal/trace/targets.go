package trace

import (
	"maps"
	"strings"

	"tfmend/internal/addr"
)

// A graph is the blocks that Terraform evaluates for a -target, by their addresses without instance keys.
// Unlike a follower it takes each value whole, and includes what is only waited for, as Terraform does.
type graph struct {
	*Config
	nodes map[string]bool
}

// graphOf returns what Terraform evaluates to configure some providers.
func graphOf(c *Config, providers ...addr.Provider) graph {
	g := graph{c, map[string]bool{}}
	for _, p := range providers {
		g.addProvider(p)
	}
	return g
}

// add adds a block, and all that it depends on.
func (g graph) add(a address) {
	b, _ := g.blockAt(a)
	if b == nil || g.nodes[a.name()] {
		return
	}
	g.nodes[a.name()] = true
	for call, caller := g.blockAt(a.calls()); call != nil; call, caller = g.blockAt(caller.calls) {
		g.addReferences(caller.calls, call["count"], call["for_each"])
		g.addReferences(caller.calls, references(call["depends_on"])...)
	}
	if variable, isVariable := strings.CutPrefix(a.resource(), "var."); isVariable {
		call, caller := g.blockAt(a.calls())
		g.addReferences(caller.calls, call[variable])
		return
	}
	if a.isResource() {
		p, _ := g.ProviderOf(a.name())
		g.addProvider(p)
	}
	g.addReferences(a.calls(), b.object())
	g.addReferences(a.calls(), references(b["depends_on"])...)
}

func (g graph) addProvider(p addr.Provider) {
	if name := "provider " + p.String(); !g.nodes[name] {
		g.nodes[name] = true
		settings, in := g.providerBlock(p)
		g.addReferences(in.calls, settings)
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
			if a := calls.child(strings.Join(words[:n], "."), anyKey); words[0] == "module" {
				g.addModule(a, words[n:])
			} else {
				g.add(a)
			}
		}
	}
}

// addModule adds the output of a module that a path leads to, or else all the module's blocks.
func (g graph) addModule(calls address, path []string) {
	if call, _ := g.blockAt(calls); call.repeated() {
		_, path = shift(path)
	}
	if output, _ := shift(path); output != anyKey {
		g.add(calls.child("output."+output, anyKey))
		return
	}
	for _, a := range g.blocksIn(calls) {
		if !strings.HasPrefix(a.resource(), "module.") {
			g.add(a)
		}
	}
}

// with returns the graph for one more target.
func (g graph) with(target address) graph {
	larger := graph{g.Config, maps.Clone(g.nodes)}
	larger.add(target)
	return larger
}

// programs counts the data sources that run a program when they are read.
func (g graph) programs() (n int) {
	for name := range g.nodes {
		if typ := addr.Type(name); addr.Data(name) && (typ == "external" || typ == "shell_script") {
			n++
		}
	}
	return n
}

// RunsProgram reports whether a plan for a target runs a program that these provider blocks do not need.
func RunsProgram(c *Config, target string, providers []addr.Provider) bool {
	own := graphOf(c, providers...)
	return own.with(parseAddress(target).withoutKeys()).programs() > own.programs()
}

// CheapestTarget returns the resource or data source of a provider block that depends on least, if any runs no
// program that the block does not need. used reports whether the block has anything in the configuration.
func CheapestTarget(c *Config, p addr.Provider) (target []string, used bool) {
	own := graphOf(c, p)
	needed, least := own.programs(), 0
	for _, a := range c.blocksIn(nil) {
		if owner, _ := c.ProviderOf(a.name()); owner != p || !a.isResource() {
			continue
		}
		used = true
		if g := own.with(a); !isEphemeral(a) && g.programs() == needed && (target == nil || len(g.nodes) < least) {
			target, least = []string{a.name()}, len(g.nodes)
		}
	}
	return target, used
}

// NeedsEphemeral reports whether any of the provider blocks depends on an ephemeral resource.
func NeedsEphemeral(c *Config, providers []addr.Provider) bool {
	for name := range graphOf(c, providers...).nodes {
		if isEphemeral(parseAddress(name)) {
			return true
		}
	}
	return false
}

func isEphemeral(a address) bool { return strings.HasPrefix(a.resource(), "ephemeral.") }
