package trace

// What a block says by itself, with no reference followed.

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"tfmend/internal/addr"
)

// Sets reports whether a resource's block has an argument or a nested block, at any depth, that is
// picked. pick gets the names that lead to it, as in lifecycle, ignore_changes.
func Sets(c *Config, instance string, pick func(path ...string) bool) bool {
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
	b, _ := c.blockAt(parseAddress(instance))
	return has(b.object(), nil)
}

// HasProvisioner reports whether a resource has a provisioner that runs when it is created.
func HasProvisioner(c *Config, instance string) bool {
	b, _ := c.blockAt(parseAddress(instance))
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
func Variables(c *Config) map[string]Variable {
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

// NotConstant stands for a value that only Terraform can work out.
const NotConstant = anyKey

// ClusterArgument returns an argument of a Kubernetes provider's block as text, or "" if it is not set.
func ClusterArgument(c *Config, p addr.Provider, name string) string {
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
func Constraints(c *Config, providerType string) (constraints []string) {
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
