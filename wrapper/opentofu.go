package wrapper

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"tfmend/wrapper/internal/cmdline"
	"tfmend/wrapper/internal/hclfile"
)

// moduleFiles yields the root module's files that have word in them, parsed.
func (r *run) moduleFiles(word string) iter.Seq2[[]byte, hcl.Body] {
	return func(yield func([]byte, hcl.Body) bool) {
		entries, _ := os.ReadDir(r.dir) // Terraform reports an unreadable module
		for _, e := range entries {
			if ext := filepath.Ext(strings.TrimSuffix(e.Name(), ".json")); ext != ".tf" && ext != ".tofu" {
				continue
			}
			if text, _ := os.ReadFile(r.path(e.Name())); bytes.Contains(text, []byte(word)) {
				if body, err := hclfile.Parse(e.Name(), text); err == nil && !yield(text, body) {
					return
				}
			}
		}
	}
}

// encrypts reports whether OpenTofu is told to encrypt.
func (r *run) encrypts() bool {
	if r.env.get("TF_ENCRYPTION") != "" {
		return true
	}
	for _, body := range r.moduleFiles("encryption") {
		for _, b := range hclfile.Blocks(body, hcl.BlockHeaderSchema{Type: "terraform"}) {
			if len(hclfile.Blocks(b.Body, hcl.BlockHeaderSchema{Type: "encryption"})) > 0 {
				return true
			}
		}
	}
	return false
}

// keyVariables are the user's variables, for a command that only OpenTofu lets
// have them: a key may come from one.
func (r *run) keyVariables() cmdline.Flags {
	given := r.cmd.Flags.Only("var", "var-file")
	if len(given) > 0 && r.encrypts() {
		return given
	}
	return nil
}

// seal encrypts a pulled state, for a backup. OpenTofu does it, by pushing the
// state into a module that has this one's keys and no backend.
func (r *run) seal(plain []byte) ([]byte, error) {
	var config bytes.Buffer
	for text, body := range r.moduleFiles("") {
		native, ok := body.(*hclsyntax.Body)
		if !ok && bytes.Contains(text, []byte(`"encryption"`)) {
			// Without its keys, the push would leave the state on disk in the clear.
			return nil, errors.New("its encryption block is in JSON syntax")
		} else if !ok {
			continue
		}
		for _, b := range native.Blocks {
			if b.Type == "variable" || b.Type == "locals" {
				fmt.Fprintf(&config, "%s\n", b.Range().SliceBytes(text))
			}
			for _, inner := range b.Body.Blocks {
				if b.Type == "terraform" && inner.Type == "encryption" {
					fmt.Fprintf(&config, "terraform {\n%s\n}\n", inner.Range().SliceBytes(text))
				}
			}
		}
	}
	path, err := r.scratchFile("keys.tf", config.Bytes())
	if err != nil {
		return nil, err
	}
	dir := filepath.Dir(path)
	sealedFile := filepath.Join(dir, "terraform.tfstate")
	defer os.Remove(sealedFile) // the directory goes too

	var flags cmdline.Flags
	for _, pattern := range []string{"terraform.tfvars", "terraform.tfvars.json", "*.auto.tfvars", "*.auto.tfvars.json"} {
		files, _ := filepath.Glob(r.path(pattern)) // a directory that spoils the pattern leaves the key unknown
		for _, file := range files {
			// The environment's flags come first, as these files do.
			flags = append(flags, cmdline.Flag{Name: "var-file", Value: file, From: "TF_CLI_ARGS"})
		}
	}
	for _, flag := range r.keyVariables() {
		if flag.Name == "var-file" {
			flag.Value = r.path(flag.Value)
		}
		flags = append(flags, flag)
	}
	inScratch := run{cmd: cmdline.Command{Chdir: dir}, env: r.env.without("TF_DATA_DIR=").without("TF_WORKSPACE=")}
	c := inScratch.compose("state push", flags, "-")
	if _, err := r.query(c, bytes.NewReader(plain), true); err != nil {
		return nil, err
	}
	// If the keys are for plans alone this is in the clear, as the state is.
	return os.ReadFile(sealedFile)
}
