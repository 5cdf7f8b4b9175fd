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

// DataRead is an attribute of a data source.
type DataRead struct {
	Of Set
	// Path leads to the attribute. It is empty for the whole data source.
	Path []string
}

// Overlaps reports whether one of two paths into a value lies inside the other.
func Overlaps(a, b []string) bool {
	n := min(len(a), len(b))
	return slices.Equal(a[:n], b[:n])
}

// reader returns a follower that adds to r.
func reader(c *Config, r *Reads) *follower {
	f := newFollower(c)
	f.variable = func(name string) { r.Variables = append(r.Variables, name) }
	f.call = func(call *hclsyntax.FunctionCallExpr, in scope) {
		name := Inline
		if in.shared != "" {
			name = in.calls.child(in.shared, anyKey).name()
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
			r.Volatile = append(r.Volatile, a.name())
			f.followInputs(b, in)
		}
	}
	return f
}

// ProviderReads returns what the provider blocks read for the arguments that
// wanted picks. It gets the names that lead to each argument, as in kubernetes, token.
func ProviderReads(c *Config, wanted func(path ...string) bool, providers ...addr.Provider) (r Reads) {
	f := reader(c, &r)
	for _, p := range providers {
		settings, in := c.providerBlock(p)
		f.followWanted(wanted, settings, in, nil)
	}
	return r
}

// DataReads is [ProviderReads] for data sources. Their count and for_each are arguments too.
func DataReads(c *Config, wanted func(path ...string) bool, sources Set) (r Reads) {
	f := reader(c, &r)
	for _, a := range sources {
		b, in := c.blockAt(a)
		b = maps.Clone(b)
		delete(b, "depends_on")
		delete(b, "lifecycle")
		f.followWanted(wanted, b.object(), in, nil)
	}
	return r
}

// OutputReads returns what the root module's outputs read.
func OutputReads(c *Config) (r Reads) {
	f := reader(c, &r)
	for name, b := range c.module(nil).blocks {
		if strings.HasPrefix(name, "output.") {
			f.follow(b["value"], scope{key: anyKey}, nil)
		}
	}
	return r
}

// ModuleKeyReads returns what the count and for_each of every module call read.
func ModuleKeyReads(c *Config) (r Reads) {
	f := reader(c, &r)
	for _, a := range c.blocksIn(nil) {
		if b, _ := c.blockAt(a); strings.HasPrefix(a.resource(), "module.") {
			f.follow(b["count"], scope{calls: a.calls(), key: anyKey}, nil)
			f.follow(b["for_each"], scope{calls: a.calls(), key: anyKey}, nil)
		}
	}
	return r
}

// ResourceReads returns what the arguments of resource instances read, and apart
// from that what their provisioners read.
func ResourceReads(c *Config, instances ...string) (arguments, provisioners Reads) {
	stored, run := reader(c, &arguments), reader(c, &provisioners)
	for _, instance := range instances {
		b, in := c.blockAt(parseAddress(instance))
		b = maps.Clone(b)
		for _, name := range []string{"provisioner", "connection"} {
			run.follow(b[name], in, nil)
			delete(b, name)
		}
		stored.followInputs(b, in)
	}
	return arguments, provisioners
}
