package config

import (
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/json"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// LockFile is the name of the provider lock file.
const LockFile = ".terraform.lock.hcl"

// ParseHCL reads a file in the syntax that its name stands for.
func ParseHCL(name string, data []byte) (hcl.Body, error) {
	var file *hcl.File
	var diags hcl.Diagnostics
	if strings.HasSuffix(name, ".json") {
		file, diags = json.Parse(data, name)
	} else {
		file, diags = hclsyntax.ParseConfig(data, name, hcl.InitialPos)
	}
	if diags.HasErrors() {
		return nil, diags
	}
	return file.Body, nil
}

// Blocks returns the blocks of the given kinds that are well formed.
func Blocks(body hcl.Body, kinds ...hcl.BlockHeaderSchema) hcl.Blocks {
	content, _, _ := body.PartialContent(&hcl.BodySchema{Blocks: kinds})
	return content.Blocks
}

// Literal returns an argument's value, or null unless it is a constant of that type.
func Literal(body hcl.Body, name string, want cty.Type) cty.Value {
	content, _, _ := body.PartialContent(&hcl.BodySchema{Attributes: []hcl.AttributeSchema{{Name: name}}})
	if attr := content.Attributes[name]; attr != nil {
		if value, diags := attr.Expr.Value(nil); !diags.HasErrors() {
			if value, err := convert.Convert(value, want); err == nil {
				return value
			}
		}
	}
	return cty.NullVal(want)
}

// Lock is a provider's entry in a lock file.
type Lock struct {
	Source, Version string
	Hashes          []string
}

// Locks reads a lock file.
func Locks(text []byte) (locks []Lock, _ error) {
	body, err := ParseHCL(LockFile, text)
	if err != nil {
		return nil, err
	}
	for _, block := range Blocks(body, hcl.BlockHeaderSchema{Type: "provider", LabelNames: []string{"source"}}) {
		version, hashes := Literal(block.Body, "version", cty.String), Literal(block.Body, "hashes", cty.List(cty.String))
		if version.IsNull() {
			continue
		}
		lock := Lock{Source: block.Labels[0], Version: version.AsString()}
		if !hashes.IsNull() {
			for _, hash := range hashes.AsValueSlice() {
				if !hash.IsNull() {
					lock.Hashes = append(lock.Hashes, hash.AsString())
				}
			}
		}
		locks = append(locks, lock)
	}
	return locks, nil
}

// LockedVersions returns the version of each provider in a lock file, by source address.
func LockedVersions(text []byte) (map[string]string, error) {
	locks, err := Locks(text)
	versions := map[string]string{}
	for _, lock := range locks {
		versions[lock.Source] = lock.Version
	}
	return versions, err
}
