package trace

import (
	"strings"

	"tfmend/internal/addr"

	"github.com/hashicorp/hcl/v2"
)

// Behind returns the managed resources whose change leaves a provider's
// settings unknown while planning, and the data sources on the way to them.
func (c *Config) Behind(p addr.Provider) (resources, data Set) {
	// A value comes from one instance. A data source waits for every instance of
	// what it mentions, and after depends_on a module, for all that is upstream too.
	value, mention, upstream := c.newFollower(), c.newFollower(), c.newFollower()
	reach := func(via *follower) func(address, block, scope, []string) {
		return func(a address, b block, in scope, _ []string) {
			next := mention
			switch managed := addr.Managed(a.resource()); {
			case managed && via == value:
				resources = append(resources, a)
				return
			case managed:
				if resources = append(resources, a.withoutKeys()); via == mention {
					return
				}
			case via != upstream && strings.HasPrefix(a.resource(), "data."):
				data = append(data, a)
			}
			if via == upstream {
				next = upstream
			}
			next.follow(b.object(), in, nil)
			for ; b != nil; b, in = c.callOf(in.calls) {
				for _, e := range references(b["depends_on"]) {
					next.follow(e, in, nil)
					upstream.enterModule(e, in)
				}
			}
		}
	}
	value.reach, mention.reach, upstream.reach = reach(value), reach(mention), reach(upstream)
	value.follow(c.settings[p].object(), scope{calls: parseAddress(p.Module), key: anyKey}, nil)
	return resources, data
}

// enterModule reaches everything inside a module, if e names one.
func (f *follower) enterModule(e expr, in scope) {
	traversal, _ := hcl.AbsTraversalForExpr(e) // anything else is not a module
	if words := steps(traversal); len(words) > 1 && words[0] == "module" {
		f.reachAll(in.calls.child("module."+words[1], anyKey))
	}
}

func (f *follower) reachAll(calls address) {
	for name := range f.module(calls).blocks {
		switch words := strings.Split(name, "."); words[0] {
		case "module":
			f.reachAll(calls.child(name, anyKey))
		case "output", "provider":
		default:
			f.resolve(words, scope{calls: calls, key: anyKey})
		}
	}
}
