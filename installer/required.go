package installer

import (
	"bytes"
	"fmt"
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
	requiredVersion = "required_version"
	// maxConfigSize bounds the memory spent on one configuration file.
	maxConfigSize = 64 << 20
)

// modulePin combines every required_version in the module at dir, or returns
// nil if there is none. What cannot be read or parsed is passed over: Terraform
// reports it better, and has to start in order to do so.
func modulePin(dir string) *pin {
	files, _ := tffiles.List(dir)
	var (
		primary, override requirement
		content           []byte // reused, because a module may have hundreds of files
	)
	for _, file := range files {
		if file.Tofu {
			continue
		}
		name := file.Name
		content = readConfig(content, filepath.Join(dir, name))
		found := constraintsIn(content, name)
		switch {
		case len(found) == 0:
		case file.Override:
			// Each override file replaces everything that came before it.
			override = requirement{found, []string{name}}
		default:
			primary = requirement{append(primary.constraints, found...), append(primary.files, name)}
		}
	}
	if override.files != nil {
		return override.pin(dir)
	}
	if primary.files != nil {
		return primary.pin(dir)
	}
	return nil
}

// A requirement is a set of constraints and the files that state them.
type requirement struct {
	constraints version.Constraints
	files       []string
}

func (r requirement) pin(dir string) *pin {
	texts := make([]string, len(r.constraints))
	for i, c := range r.constraints {
		texts[i] = strings.TrimSpace(c.String())
	}
	p := &pin{fromModule: true, origin: fmt.Sprintf("%s in %s asks for %q", requiredVersion,
		filepath.Join(dir, shorten(strings.Join(r.files, ", "), maxPinLength)),
		shorten(strings.Join(texts, ", "), maxPinLength))}
	p.constrain(r.constraints)
	return p
}

func constraintsIn(src []byte, name string) version.Constraints {
	body := parseConfig(src, name)
	if body == nil {
		return nil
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

// parseConfig parses as little of src as can hold a required_version, because
// parsing costs a thousand times more than searching. It may return nil.
func parseConfig(src []byte, name string) hcl.Body {
	// The search leaves off the word's "re". It stops at each place where its first letter
	// occurs, and q is far rarer than r.
	if !bytes.Contains(src, []byte(requiredVersion[len("re"):])) || !bytes.Contains(src, []byte(requiredVersion)) {
		return nil
	}
	if strings.HasSuffix(name, ".json") {
		file, _ := hcljson.Parse(src, name)
		return file.Body
	}
	// The block usually opens a long main.tf. If the text up to its closing
	// brace parses alone, nothing after that can change its meaning.
	const blockEnd = "\n}"
	last := bytes.LastIndex(src, []byte(requiredVersion))
	if n := bytes.Index(src[last:], []byte(blockEnd)); n >= 0 {
		if file, diags := hclsyntax.ParseConfig(src[:last+n+len(blockEnd)], name, hcl.InitialPos); !diags.HasErrors() {
			return file.Body
		}
	}
	file, _ := hclsyntax.ParseConfig(src, name, hcl.InitialPos)
	return file.Body
}
