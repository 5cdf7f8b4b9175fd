package trace

import (
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

type expr = hclsyntax.Expression

// block is a block's arguments, in one form for both syntaxes. A nested block is
// an argument whose value is an object, so Helm 2's `kubernetes { … }` and
// Helm 3's `kubernetes = { … }` read the same.
type block map[string]expr

func readBlock(body hcl.Body) block {
	b := block{}
	attrs, _ := body.JustAttributes() // it complains of nested blocks, which come next
	for name, attr := range attrs {
		b[name] = native(attr.Expr)
	}
	if body, ok := body.(*hclsyntax.Body); ok {
		for _, nested := range body.Blocks {
			name, value := nested.Type, readBlock(nested.Body).object()
			if name == "dynamic" && len(nested.Labels) == 1 {
				name = nested.Labels[0]
			}
			if earlier := b[name]; earlier != nil {
				value = &hclsyntax.TupleConsExpr{Exprs: []expr{earlier, value}}
			}
			b[name] = value
		}
	}
	return b
}

func (b block) object() expr {
	object := &hclsyntax.ObjectConsExpr{}
	for name, value := range b {
		key := &hclsyntax.LiteralValueExpr{Val: cty.StringVal(name)}
		object.Items = append(object.Items, hclsyntax.ObjectConsItem{KeyExpr: key, ValueExpr: value})
	}
	return object
}

// repeated reports whether the block's instances have keys.
func (b block) repeated() bool { return b["count"] != nil || b["for_each"] != nil }

// native rewrites an expression of a .tf.json file.
func native(e hcl.Expression) expr {
	if e, ok := e.(expr); ok {
		return e
	}
	if pairs, diags := hcl.ExprMap(e); !diags.HasErrors() {
		object := &hclsyntax.ObjectConsExpr{}
		for _, pair := range pairs {
			item := hclsyntax.ObjectConsItem{KeyExpr: native(pair.Key), ValueExpr: native(pair.Value)}
			object.Items = append(object.Items, item)
		}
		return object
	}
	if items, diags := hcl.ExprList(e); !diags.HasErrors() {
		tuple := &hclsyntax.TupleConsExpr{}
		for _, item := range items {
			tuple.Exprs = append(tuple.Exprs, native(item))
		}
		return tuple
	}
	value, _ := e.Value(nil) // without a context, a string is returned as written
	if value.Type() == cty.String {
		template, diags := hclsyntax.ParseTemplate([]byte(value.AsString()), "", hcl.InitialPos)
		if !diags.HasErrors() {
			return template
		}
	}
	return &hclsyntax.LiteralValueExpr{Val: value}
}

// constant returns the text of a constant, or "".
func constant(e expr) string {
	if e == nil {
		return ""
	}
	if value, diags := e.Value(nil); !diags.HasErrors() && keyText(value) != anyKey {
		return keyText(value)
	}
	return ""
}

// field returns an attribute of an object that is written out, or nil.
func field(e expr, name string) expr {
	if object, ok := e.(*hclsyntax.ObjectConsExpr); ok {
		for _, item := range object.Items {
			if constant(item.KeyExpr) == name {
				return item.ValueExpr
			}
		}
	}
	return nil
}

// unquoted reads a reference in an argument such as depends_on, where JSON
// writes it as a string.
func unquoted(e expr) expr {
	if _, quoted := e.(*hclsyntax.TemplateExpr); quoted {
		if inner, diags := hclsyntax.ParseExpression([]byte(constant(e)), "", hcl.InitialPos); !diags.HasErrors() {
			return inner
		}
	}
	return e
}

// references returns the items of a list such as depends_on.
func references(list expr) []expr {
	var items []expr
	if tuple, ok := list.(*hclsyntax.TupleConsExpr); ok {
		for _, item := range tuple.Exprs {
			items = append(items, unquoted(item))
		}
	}
	return items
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
