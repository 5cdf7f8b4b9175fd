package installer

import (
	"bytes"
	"cmp"
	"path/filepath"
	"strings"

	"github.com/hashicorp/go-version"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	hcljson "github.com/hashicorp/hcl/v2/json"
	"github.com/zclconf/go-cty/cty"

	"tfmend/internal/tffiles"
)

const (
	requiredVersion      = "required_version"
	terragruntConstraint = "terraform_version_constraint"
)

// requiredPin returns what the configuration in dir allows, or nil if it does not say. What cannot be read
// or parsed is passed over: Terraform or Terragrunt reports it better, and has to start in order to do so.
func requiredPin(dir string) *pin {
	module, terragrunt := modulePin(dir), terragruntPin(dir)
	if terragrunt == nil {
		return module
	}
	return cmp.Or(terragrunt.within(module), module)
}

// modulePin combines every required_version in the module at dir, or returns nil.
func modulePin(dir string) *pin {
	files, _ := tffiles.List(dir)
	var (
		constraints version.Constraints
		names       []string
		content     []byte // reused, because a module may have hundreds of files
	)
	for _, file := range files {
		if file.Tofu {
			continue
		}
		content = readConfig(content, filepath.Join(dir, file.Name))
		found := constraintsIn(content, file.Name)
		if len(found) == 0 {
			continue
		}
		if file.Override {
			// Each override file replaces everything that came before it.
			constraints, names = nil, nil
		}
		constraints, names = append(constraints, found...), append(names, file.Name)
	}
	where := filepath.Join(dir, shorten(strings.Join(names, ", "), maxPinLength))
	return constraintPin(constraints, requiredVersion+" in "+where)
}

// terragruntPin returns the nearest terraform_version_constraint, which tenv and tfswitch both follow, or nil.
func terragruntPin(dir string) *pin {
	for dir := range upFrom(dir) {
		for _, path := range under(dir, "terragrunt.hcl", "terragrunt.hcl.json", "root.hcl", "root.hcl.json") {
			content := readConfig(nil, path)
			if !bytes.Contains(content, []byte(terragruntConstraint)) {
				continue
			}
			body, _ := parseHCL(content, path)
			if constraints := constraintsOf(body, terragruntConstraint); constraints != nil {
				return constraintPin(constraints, terragruntConstraint+" in "+path)
			}
		}
	}
	return nil
}

// constraintPin returns nil if there are no constraints.
func constraintPin(constraints version.Constraints, source string) *pin {
	if len(constraints) == 0 {
		return nil
	}
	texts := make([]string, len(constraints))
	for i, c := range constraints {
		texts[i] = strings.TrimSpace(c.String())
	}
	p := &pin{fromModule: true, origin: asksFor(source, shorten(strings.Join(texts, ", "), maxPinLength))}
	p.constrain(constraints)
	return p
}

// constraintsIn returns each required_version in a file. It parses as little of
// src as can hold one, because parsing costs a thousand times more than searching.
func constraintsIn(src []byte, name string) version.Constraints {
	// The search leaves off the word's "re". It stops at each place where its first letter
	// occurs, and q is far rarer than r.
	if !bytes.Contains(src, []byte(requiredVersion[len("re"):])) || !bytes.Contains(src, []byte(requiredVersion)) {
		return nil
	}
	// The block usually opens a long main.tf. If the text up to its closing
	// brace parses alone, nothing after that can change its meaning.
	const blockEnd = "\n}"
	end, last := len(src), bytes.LastIndex(src, []byte(requiredVersion))
	if n := bytes.Index(src[last:], []byte(blockEnd)); n >= 0 {
		end = last + n + len(blockEnd)
	}
	body, ok := parseHCL(src[:end], name)
	if !ok {
		body, _ = parseHCL(src, name)
	}

	var all version.Constraints
	top, _, _ := body.PartialContent(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{{Type: "terraform"}}})
	for _, block := range top.Blocks {
		all = append(all, constraintsOf(block.Body, requiredVersion)...)
	}
	return all
}

// constraintsOf returns nil unless the attribute is set to a plain constraint.
func constraintsOf(body hcl.Body, attribute string) version.Constraints {
	settings, _, _ := body.PartialContent(&hcl.BodySchema{Attributes: []hcl.AttributeSchema{{Name: attribute}}})
	attr := settings.Attributes[attribute]
	if attr == nil {
		return nil
	}
	value, diags := attr.Expr.Value(nil)
	if diags.HasErrors() || !value.IsKnown() || value.IsNull() || value.Type() != cty.String {
		return nil
	}
	constraints, _ := version.NewConstraint(value.AsString())
	return constraints
}

// parseHCL returns as much as it could parse, and whether that is all of src.
func parseHCL(src []byte, name string) (body hcl.Body, ok bool) {
	if filepath.Ext(name) == ".json" {
		file, diags := hcljson.Parse(src, name)
		return file.Body, !diags.HasErrors()
	}
	file, diags := hclsyntax.ParseConfig(src, name, hcl.InitialPos)
	return file.Body, !diags.HasErrors()
}
