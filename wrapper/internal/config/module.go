package config

import (
	"bytes"
	"iter"
	"os"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"tfmend/internal/tffiles"
)

// Files yields the text and the body of each of the root module's files that has word in it.
func (d Dir) Files(word string) iter.Seq2[[]byte, hcl.Body] {
	return func(yield func([]byte, hcl.Body) bool) {
		files, _ := tffiles.List(d.Root) // Terraform reports an unreadable module
		for _, f := range files {
			if text, _ := os.ReadFile(d.Path(f.Name)); bytes.Contains(text, []byte(word)) {
				if body, err := ParseHCL(f.Name, text); err == nil && !yield(text, body) {
					return
				}
			}
		}
	}
}

// blocks returns the root module's blocks of one kind, from the files that have word in them.
func (d Dir) blocks(word, kind string, labels ...string) (found hcl.Blocks) {
	for _, body := range d.Files(word) {
		found = append(found, Blocks(body, hcl.BlockHeaderSchema{Type: kind, LabelNames: labels})...)
	}
	return found
}

// Encrypts reports whether the configuration tells OpenTofu to encrypt.
func (d Dir) Encrypts() bool {
	return slices.ContainsFunc(d.blocks("encryption", "terraform"), func(b *hcl.Block) bool {
		return len(Blocks(b.Body, hcl.BlockHeaderSchema{Type: "encryption"})) > 0
	})
}

// LoadsWithVariables reports whether even loading the configuration takes
// variables, as it does with Terraform's const variables, and with OpenTofu's
// variables in a backend or a module's source. Older versions refuse -var on the
// commands that only load it, so it cannot be passed just in case.
func (d Dir) LoadsWithVariables() bool {
	refers := func(body hcl.Body, only ...string) bool {
		attrs, _ := body.JustAttributes() // it complains of nested blocks, and still returns the rest
		for name, attr := range attrs {
			if (only == nil || slices.Contains(only, name)) && len(attr.Expr.Variables()) > 0 {
				return true
			}
		}
		return false
	}
	return slices.ContainsFunc(d.blocks("const", "variable", "name"), func(b *hcl.Block) bool {
		return Literal(b.Body, "const", cty.Bool).RawEquals(cty.True)
	}) || slices.ContainsFunc(d.blocks("backend", "terraform"), func(b *hcl.Block) bool {
		backends := Blocks(b.Body, hcl.BlockHeaderSchema{Type: "backend", LabelNames: []string{"type"}})
		return len(backends) > 0 && refers(backends[0].Body)
	}) || slices.ContainsFunc(d.blocks("module", "module", "name"), func(b *hcl.Block) bool {
		return refers(b.Body, "source", "version")
	})
}

// Providers returns the version of each provider in the lock file, by source address.
func (d Dir) Providers() map[string]string {
	text, _ := os.ReadFile(d.Path(LockFile)) // there is none without providers
	versions, _ := LockedVersions(text)      // init reports a bad one
	return versions
}
