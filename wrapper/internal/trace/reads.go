package trace

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"tfmend/internal/addr"
)

// Reads is what some arguments take their values from, through locals and
// modules. It ends at resources and data sources, whose values are stored.
type Reads struct {
	Data []DataRead
	// Variables are those of the root module.
	Variables []string
	// Files has an entry for each call that reads a file.
	Files []File
	// Volatile names what has another value in each run of Terraform: the ephemeral resources, and the locals,
	// module calls and module outputs that call timestamp(), uuid() or bcrypt(). It may hold [PlanTime] and [Inline].
	Volatile []string
}

// File is the path in a call such as file().
type File struct {
	// Module is the key of the module that the call is in, as init records it.
	Module string
	// Path has [ModuleDir] for path.module. Unless Constant is set, it has only the path's constant parts.
	Path     string
	Constant bool
	// Template is set for templatefile(), whose text may call functions too. It is the
	// name that [Reads.Volatile] would have for a call there.
	Template string
}

// ModuleDir stands for path.module in a [File].
const ModuleDir = "\x00"

func fileOf(call *hclsyntax.FunctionCallExpr, in scope) File {
	dirs := map[string]cty.Value{"module": cty.StringVal(ModuleDir), "root": cty.StringVal(".")}
	value, diags := call.Args[0].Value(&hcl.EvalContext{Variables: map[string]cty.Value{"path": cty.ObjectVal(dirs)}})
	if !diags.HasErrors() && call.Name != "fileset" {
		return File{Module: moduleKey(in.calls), Path: keyText(value), Constant: true}
	}
	var path strings.Builder
	_ = hclsyntax.VisitAll(call.Args[0], func(node hclsyntax.Node) hcl.Diagnostics {
		if literal, ok := node.(*hclsyntax.LiteralValueExpr); ok {
			path.WriteString(keyText(literal.Val))
		}
		return nil
	})
	return File{Module: moduleKey(in.calls), Path: path.String()}
}

// Add adds what other arguments read.
func (r *Reads) Add(more Reads) {
	r.Data, r.Variables = append(r.Data, more.Data...), append(r.Variables, more.Variables...)
	r.Files, r.Volatile = append(r.Files, more.Files...), append(r.Volatile, more.Volatile...)
}

const (
	// PlanTime stands in [Reads.Volatile] for the time of the plan, which only a new plan changes.
	PlanTime = "plantimestamp()"
	// Inline stands there for a call in a resource's own block, whose value nothing else gets.
	Inline = "timestamp(), uuid() or bcrypt() in the resource's block"
)

// DataRead is a part of a data source.
type DataRead struct {
	Of Set
	// Path leads to the part. It is empty for the whole.
	Path []string
}

// Overlaps reports whether one of two paths into a value lies inside the other.
func Overlaps(a, b []string) bool {
	n := min(len(a), len(b))
	return slices.Equal(a[:n], b[:n])
}

// reader returns a follower that adds to r.
func (c *Config) reader(r *Reads) *follower {
	f := c.newFollower()
	f.variable = func(name string) { r.Variables = append(r.Variables, name) }
	f.call = func(call *hclsyntax.FunctionCallExpr, in scope) {
		name := Inline
		if in.shared != "" {
			name = Set{in.calls.child(in.shared, anyKey)}.Names()[0]
		}
		switch {
		case call.Name == "plantimestamp":
			r.Volatile = append(r.Volatile, PlanTime)
		case call.Name == "timestamp" || call.Name == "uuid" || call.Name == "bcrypt":
			r.Volatile = append(r.Volatile, name)
		case len(call.Args) == 0:
		case strings.HasPrefix(call.Name, "file"):
			r.Files = append(r.Files, fileOf(call, in))
		case call.Name == "templatefile":
			file := fileOf(call, in)
			file.Template = name
			r.Files = append(r.Files, file)
		}
	}
	f.reach = func(a address, b block, in scope, path []string) {
		if end := slices.Index(path, anyKey); end >= 0 {
			path = path[:end]
		}
		if addr.Data(a.resource()) {
			r.Data = append(r.Data, DataRead{Set{a}, path})
		} else if !addr.Managed(a.resource()) {
			r.Volatile = append(r.Volatile, Set{a}.Names()[0])
			f.followInputs(b, in)
		}
	}
	return f
}

// ProviderReads returns what the provider blocks read for the arguments that
// wanted picks. It gets the names that lead to each argument, as in kubernetes, token.
func (c *Config) ProviderReads(wanted func(path ...string) bool, providers ...addr.Provider) (r Reads) {
	f := c.reader(&r)
	for _, p := range providers {
		f.followWanted(wanted, c.settings[p].object(), scope{calls: parseAddress(p.Module), key: anyKey}, nil)
	}
	return r
}

// DataReads is [Config.ProviderReads] for data sources. Their count and for_each are arguments too.
func (c *Config) DataReads(wanted func(path ...string) bool, sources Set) (r Reads) {
	f := c.reader(&r)
	for _, a := range sources {
		b, in := c.blockAt(a)
		b = maps.Clone(b)
		delete(b, "depends_on")
		delete(b, "lifecycle")
		f.followWanted(wanted, b.object(), in, nil)
	}
	return r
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

// OutputReads returns what the root module's outputs read.
func (c *Config) OutputReads() (r Reads) {
	f := c.reader(&r)
	for name, b := range c.module(nil).blocks {
		if strings.HasPrefix(name, "output.") {
			f.follow(b["value"], scope{key: anyKey}, nil)
		}
	}
	return r
}

// ModuleKeyReads returns what the count and for_each of every module call read.
func (c *Config) ModuleKeyReads() (r Reads) {
	f := c.reader(&r)
	var visit func(calls address)
	visit = func(calls address) {
		for name, b := range c.module(calls).blocks {
			if strings.HasPrefix(name, "module.") {
				f.follow(b["count"], scope{calls: calls, key: anyKey}, nil)
				f.follow(b["for_each"], scope{calls: calls, key: anyKey}, nil)
				visit(calls.child(name, anyKey))
			}
		}
	}
	visit(nil)
	return r
}

// blockOf returns the block of a resource instance, and its scope. It is nil if there is none.
func (c *Config) blockOf(instance string) (block, scope) { return c.blockAt(parseAddress(instance)) }

func (c *Config) blockAt(a address) (block, scope) {
	if len(a) == 0 {
		return nil, scope{}
	}
	calls := a[:len(a)-1]
	b := c.module(calls).blocks[a.resource()]
	return b, scope{calls: calls, key: a[len(a)-1].key, forEach: b["for_each"]}
}

// ResourceReads returns what the arguments of resource instances read, and apart
// from that what their provisioners read.
func (c *Config) ResourceReads(instances ...string) (arguments, provisioners Reads) {
	stored, run := c.reader(&arguments), c.reader(&provisioners)
	for _, instance := range instances {
		b, in := c.blockOf(instance)
		b = maps.Clone(b)
		for _, name := range []string{"provisioner", "connection"} {
			run.follow(b[name], in, nil)
			delete(b, name)
		}
		stored.followInputs(b, in)
	}
	return arguments, provisioners
}

// Sets reports whether a resource's block has an argument or a nested block, at any depth, that is
// picked. pick gets the names that lead to it, as in lifecycle, ignore_changes.
func (c *Config) Sets(instance string, pick func(path ...string) bool) bool {
	var has func(e expr, path []string) bool
	has = func(e expr, path []string) bool {
		switch e := e.(type) {
		case *hclsyntax.TupleConsExpr:
			return slices.ContainsFunc(e.Exprs, func(item expr) bool { return has(item, path) })
		case *hclsyntax.ObjectConsExpr:
			return slices.ContainsFunc(e.Items, func(item hclsyntax.ObjectConsItem) bool {
				inner := append(slices.Clip(path), constant(item.KeyExpr))
				return pick(inner...) || has(item.ValueExpr, inner)
			})
		}
		return false
	}
	b, _ := c.blockOf(instance)
	return has(b.object(), nil)
}

// HasProvisioner reports whether a resource has a provisioner that runs when it is created.
func (c *Config) HasProvisioner(instance string) bool {
	b, _ := c.blockOf(instance)
	var onCreate func(e expr) bool
	onCreate = func(e expr) bool {
		if several, ok := e.(*hclsyntax.TupleConsExpr); ok {
			return slices.ContainsFunc(several.Exprs, onCreate)
		}
		when := field(e, "when")
		return e != nil && (when == nil || hcl.ExprAsKeyword(unquoted(when)) != "destroy")
	}
	return onCreate(b["provisioner"])
}

// Variable is a root module's variable.
type Variable struct {
	// Default is cty.NilVal if there is none.
	Default   cty.Value
	Ephemeral bool
	// Structured is set if Terraform reads its TF_VAR_ as HCL, and not as a plain string.
	Structured bool
}

// Variables returns the root module's variables by name.
func (c *Config) Variables() map[string]Variable {
	variables := map[string]Variable{}
	for key, b := range c.module(nil).blocks {
		name, isVariable := strings.CutPrefix(key, "var.")
		if !isVariable {
			continue
		}
		v := Variable{Ephemeral: constant(b["ephemeral"]) == "true"}
		if b["type"] != nil {
			keyword := hcl.ExprAsKeyword(unquoted(b["type"]))
			v.Structured = !slices.Contains([]string{"string", "number", "bool"}, keyword)
		}
		if b["default"] != nil {
			if value, diags := b["default"].Value(nil); !diags.HasErrors() {
				v.Default = value
			}
		}
		variables[name] = v
	}
	return variables
}
