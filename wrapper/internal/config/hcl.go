package config

import (
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/json"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/gocty"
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

// readConstant stores an argument's value in what to points to, unless the argument is absent.
// It reports false for one that is not a constant of that type.
func readConstant(body hcl.Body, name string, to any) bool {
	content, _, _ := body.PartialContent(&hcl.BodySchema{Attributes: []hcl.AttributeSchema{{Name: name}}})
	if content.Attributes[name] == nil {
		return true
	}
	want, _ := gocty.ImpliedType(to) // strings, booleans and their lists all have one
	value, diags := content.Attributes[name].Expr.Value(nil)
	value, err := convert.Convert(value, want)
	return !diags.HasErrors() && err == nil && !value.IsNull() && gocty.FromCtyValue(value, to) == nil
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
		lock := Lock{Source: block.Labels[0]}
		if !readConstant(block.Body, "version", &lock.Version) || !readConstant(block.Body, "hashes", &lock.Hashes) {
			return nil, fmt.Errorf("%s: the version must be a string, and the hashes a list of strings", block.DefRange)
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
