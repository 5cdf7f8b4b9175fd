package config

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"tfmend/internal/shell"
	"tfmend/internal/tffiles"
)

// Dir is a root module.
type Dir struct {
	// Root is the module's directory, and Data its .terraform. Both are absolute.
	Root, Data string
	// Chdir is the user's -chdir, or "".
	Chdir string
}

// FindDir returns the directory that -chdir and TF_DATA_DIR lead to from this process's.
func FindDir(chdir, dataDir string) Dir {
	// Terraform resolves ".." from where a link leads, not from the path by which
	// the shell came. If the directory cannot be read, Terraform will say why.
	cwd, _ := os.Getwd()
	d := Dir{Root: resolved(cwd), Chdir: chdir}
	if chdir != "" {
		d.Root = resolved(d.Path(chdir))
	}
	d.Data = d.Path(cmp.Or(dataDir, ".terraform"))
	return d
}

func resolved(path string) string {
	real, _ := filepath.EvalSymlinks(path)
	return cmp.Or(real, path)
}

// Path resolves a path as Terraform does, after -chdir.
func (d Dir) Path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(d.Root, name)
}

// Args puts the user's -chdir before a subcommand. Changing the child's
// directory instead would change path.cwd.
func (d Dir) Args(args ...string) []string {
	if d.Chdir == "" {
		return args
	}
	return append([]string{"-chdir=" + d.Chdir}, args...)
}

// CommandLine writes a Terraform command for the user to run.
func (d Dir) CommandLine(args ...string) string {
	return "terraform " + shell.Quote(d.Args(args...)...)
}

// ErroredFile is where Terraform leaves a state that it could not save.
const ErroredFile = "errored.tfstate"

// ErroredState returns nil if there is no [ErroredFile].
func (d Dir) ErroredState() fs.FileInfo {
	info, err := os.Stat(d.Path(ErroredFile))
	if err != nil {
		return nil
	}
	return info
}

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

// settings is [Dir.blocks] for the blocks inside `terraform` blocks.
func (d Dir) settings(word string, kinds ...hcl.BlockHeaderSchema) (found hcl.Blocks) {
	for _, b := range d.blocks(word, "terraform") {
		found = append(found, Blocks(b.Body, kinds...)...)
	}
	return found
}

var backendBlock = hcl.BlockHeaderSchema{Type: "backend", LabelNames: []string{"type"}}

// Backend returns the type of the configuration's backend, or "", and the names of its arguments.
func (d Dir) Backend() (name string, arguments []string) {
	for _, b := range d.settings("terraform", backendBlock, hcl.BlockHeaderSchema{Type: "cloud"}) {
		attrs, _ := b.Body.JustAttributes() // it complains of nested blocks, and still returns the rest
		name, arguments = append(b.Labels, b.Type)[0], slices.Collect(maps.Keys(attrs))
	}
	return name, arguments
}

// Encrypts reports whether the configuration tells OpenTofu to encrypt.
func (d Dir) Encrypts() bool {
	return len(d.settings("encryption", hcl.BlockHeaderSchema{Type: "encryption"})) > 0
}

// LoadsWithVariables reports whether even loading the configuration takes
// variables, as it does with Terraform's const variables, and with OpenTofu's
// variables in a backend or a module's source. Older versions refuse -var on the
// commands that only load it, so it cannot be passed just in case.
func (d Dir) LoadsWithVariables() bool {
	isConst := func(b *hcl.Block) (is bool) {
		readConstant(b.Body, "const", &is) // Terraform reports a bad one
		return is
	}
	refers := func(b *hcl.Block) bool {
		attrs, _ := b.Body.JustAttributes() // it complains of nested blocks, and still returns the rest
		for name, attr := range attrs {
			if (b.Type == "backend" || name == "source" || name == "version") && len(attr.Expr.Variables()) > 0 {
				return true
			}
		}
		return false
	}
	return slices.ContainsFunc(d.blocks("const", "variable", "name"), isConst) ||
		slices.ContainsFunc(d.settings("backend", backendBlock), refers) ||
		slices.ContainsFunc(d.blocks("module", "module", "name"), refers)
}

// Providers returns the version of each provider in the lock file, by source address.
func (d Dir) Providers() map[string]string {
	text, _ := os.ReadFile(d.Path(LockFile)) // there is none without providers
	versions, _ := LockedVersions(text)      // init reports a bad one
	return versions
}

// Modules returns the directory of the root module, and of each that init
// recorded, by key. The record keeps modules that are no longer called.
func (d Dir) Modules() (map[string]string, error) {
	var manifest struct{ Modules []struct{ Key, Dir string } }
	data, err := os.ReadFile(filepath.Join(d.Data, "modules", "modules.json"))
	if err == nil {
		err = json.Unmarshal(data, &manifest)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the list of modules: %w", err)
	}
	dirs := map[string]string{}
	for _, m := range manifest.Modules {
		dirs[m.Key] = d.Path(m.Dir)
	}
	dirs[""] = d.Root
	return dirs, nil
}

// Sources reads the configuration as it is now. A module or file that cannot be
// read is left out: Terraform reports it if it is still in use.
func (d Dir) Sources() (Sources, error) {
	dirs, err := d.Modules()
	sources := Sources{}
	for key, dir := range dirs {
		files, _ := tffiles.List(dir)
		for _, f := range files {
			if text, err := os.ReadFile(filepath.Join(dir, f.Name)); err == nil {
				sources.Add(key, f.Name, text)
			}
		}
	}
	return sources, err
}

// VarFiles returns the paths of the variable files that Terraform loads by itself, in its order.
func (d Dir) VarFiles() []string {
	entries, _ := os.ReadDir(d.Root) // Terraform reports an unreadable module
	var plain, auto []string
	for _, e := range entries {
		switch name := strings.TrimSuffix(e.Name(), ".json"); {
		case name == "terraform.tfvars":
			plain = append(plain, d.Path(e.Name()))
		case strings.HasSuffix(name, ".auto.tfvars"):
			auto = append(auto, d.Path(e.Name()))
		}
	}
	return append(plain, auto...)
}
