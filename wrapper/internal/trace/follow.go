package trace

import (
	"fmt"
	"slices"
	"strings"

	"tfmend/internal/addr"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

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

// follower follows values back to the resources that they come from. A path is
// the part of a value that is wanted, so that local.clusters.blue.host does not
// lead to the green cluster. Where it cannot be kept, the whole value is followed.
type follower struct {
	*Config
	// reach is called for each resource, data source or ephemeral resource.
	reach func(resource address, b block, in scope, path []string)
	// variable and call, if set, are called for each root variable and each function call.
	variable func(name string)
	call     func(*hclsyntax.FunctionCallExpr, scope)
	seen     map[string]bool
}

func (c *Config) newFollower() *follower { return &follower{Config: c, seen: map[string]bool{}} }

// maxPath ends references that would lengthen a path for ever.
const maxPath = 16

func (f *follower) follow(e expr, in scope, path []string) {
	if len(path) > maxPath {
		path = nil
	}
	switch e := e.(type) {
	case nil:
	case *hclsyntax.ScopeTraversalExpr:
		f.resolve(append(steps(e.Traversal), path...), in)
	case *hclsyntax.RelativeTraversalExpr:
		f.follow(e.Source, in, append(steps(e.Traversal), path...))
	case *hclsyntax.IndexExpr:
		f.follow(e.Collection, in, append([]string{f.keyOf(e.Key, in)}, path...))
	case *hclsyntax.TemplateWrapExpr:
		f.follow(e.Wrapped, in, path)
	case *hclsyntax.ParenthesesExpr:
		f.follow(e.Expression, in, path)
	case *hclsyntax.ObjectConsExpr:
		name, rest := shift(path)
		for _, item := range e.Items {
			if key := constant(item.KeyExpr); name == anyKey || key == "" || key == name {
				f.follow(item.KeyExpr, in, nil)
				f.follow(item.ValueExpr, in, rest)
			}
		}
	default:
		_ = hclsyntax.VisitAll(e, func(node hclsyntax.Node) hcl.Diagnostics {
			if call, ok := node.(*hclsyntax.FunctionCallExpr); ok && f.call != nil {
				f.call(call, in)
			}
			return nil
		})
		for _, traversal := range e.Variables() {
			f.resolve(steps(traversal), in)
		}
	}
}

func shift(path []string) (first string, rest []string) {
	if len(path) == 0 {
		return anyKey, nil
	}
	return path[0], path[1:]
}

// keyOf works out an index that is not a literal.
func (f *follower) keyOf(e expr, in scope) string {
	if e, ok := e.(*hclsyntax.ScopeTraversalExpr); ok {
		name := strings.Join(steps(e.Traversal), ".")
		if name == "each.key" || name == "count.index" {
			return in.key
		}
		if key := constant(f.module(in.calls).blocks[name]["value"]); key != "" && strings.HasPrefix(name, "local.") {
			return key
		}
	}
	f.follow(e, in, nil)
	return anyKey
}

// resolve follows a reference, and the path after it.
func (f *follower) resolve(words []string, in scope) {
	n := addr.NameLength(words[0])
	if len(words) < n {
		return
	}
	name, path := strings.Join(words[:n], "."), words[n:]
	if name == "each.value" {
		f.follow(in.forEach, scope{calls: in.calls, key: anyKey, shared: "for_each"}, append([]string{in.key}, path...))
		return
	}
	b := f.module(in.calls).blocks[name]
	visit := fmt.Sprintf("%q %q", in.calls, words)
	if b == nil || f.seen[visit] {
		return
	}
	f.seen[visit] = true
	here := scope{calls: in.calls, key: anyKey, forEach: b["for_each"]}
	if b.repeated() {
		here.key, path = shift(path)
	}
	switch words[0] {
	case "local":
		here.shared = name
		f.follow(b["value"], here, path)
	case "var":
		if call, caller := f.callOf(in.calls); call != nil {
			f.follow(call[words[1]], caller, path)
		} else if f.variable != nil {
			f.variable(words[1])
		}
	case "module":
		inside := scope{calls: in.calls.child(name, here.key), key: anyKey}
		wanted, rest := shift(path)
		for output, b := range f.module(inside.calls).blocks {
			if output == "output."+wanted || wanted == anyKey && strings.HasPrefix(output, "output.") {
				inside.shared = output
				f.follow(b["value"], inside, rest)
			}
		}
	default:
		f.reach(in.calls.child(name, here.key), b, here, slices.Clip(path))
	}
}

// callOf returns the block that calls a module, and its scope. It is nil for the root.
func (c *Config) callOf(calls address) (block, scope) {
	if len(calls) == 0 {
		return nil, scope{}
	}
	caller, last := calls[:len(calls)-1], calls[len(calls)-1]
	call := c.module(caller).blocks[last.name]
	return call, scope{caller, last.key, call["for_each"], last.name}
}
