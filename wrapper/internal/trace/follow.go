package trace

import (
	"fmt"
	"slices"
	"strings"

	"tfmend/internal/addr"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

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

func newFollower(c *Config) *follower { return &follower{Config: c, seen: map[string]bool{}} }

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
		if call, caller := f.blockAt(in.calls); call != nil {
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

// followInputs follows a block's arguments, but not Terraform's meta-arguments.
func (f *follower) followInputs(b block, in scope) {
	for name, value := range b {
		if !slices.Contains([]string{"depends_on", "lifecycle", "count", "for_each", "provider"}, name) {
			f.follow(value, in, nil)
		}
	}
}

// followWanted follows those arguments inside e that wanted picks. path leads to e.
func (f *follower) followWanted(wanted func(path ...string) bool, e expr, in scope, path []string) {
	switch inner := e.(type) {
	case *hclsyntax.ObjectConsExpr:
		for _, item := range inner.Items {
			f.followWanted(wanted, item.ValueExpr, in, append(slices.Clip(path), constant(item.KeyExpr)))
		}
	case *hclsyntax.TupleConsExpr:
		for _, item := range inner.Exprs {
			f.followWanted(wanted, item, in, path)
		}
	default:
		if wanted(path...) {
			f.follow(e, in, nil)
		} else if len(path) == 1 && path[0] == "kubernetes" {
			// Helm 3 takes all its connection settings as one object, which may be written elsewhere.
			names := []string{"host", "cluster_ca_certificate", "token", "password", "client_certificate", "client_key"}
			for _, name := range names {
				if wanted("kubernetes", name) {
					f.follow(e, in, []string{name})
				}
			}
		}
	}
}

// enterModule reaches every resource inside a module, if e names one.
func (f *follower) enterModule(e expr, in scope) {
	traversal, _ := hcl.AbsTraversalForExpr(e) // anything else is not a module
	if words := steps(traversal); len(words) > 1 && words[0] == "module" {
		for _, a := range f.blocksIn(in.calls.child("module."+words[1], anyKey)) {
			if name := strings.Split(a.resource(), "."); !slices.Contains([]string{"module", "output", "provider"}, name[0]) {
				f.resolve(name, scope{calls: a.calls(), key: anyKey})
			}
		}
	}
}
