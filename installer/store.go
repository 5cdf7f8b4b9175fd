package installer

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/go-version"
	"github.com/hashicorp/hc-install/product"
)

// A store is a directory with one entry per version.
type store struct {
	name string // for messages
	dir  string
	bin  string // the binary's directory within a version's, if any
	// prefix is set where an entry is the binary itself, named by this and the version.
	prefix string
}

func (s store) binary(v *version.Version) string {
	name := product.Terraform.BinaryName()
	if s.prefix != "" {
		return filepath.Join(s.dir, s.prefix+v.String()+filepath.Ext(name))
	}
	return filepath.Join(s.dir, v.String(), s.bin, name)
}

// has is false for a relative directory, which would let a checkout supply the binary.
func (s store) has(v *version.Version) bool {
	_, err := exec.LookPath(s.binary(v))
	return err == nil && filepath.IsAbs(s.dir)
}

// versions lists what the store holds, newest first.
func (s store) versions() ([]*version.Version, error) {
	entries, err := os.ReadDir(s.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var all []*version.Version
	for _, entry := range entries {
		name := strings.TrimSuffix(strings.TrimPrefix(entry.Name(), s.prefix), ".exe")
		if v := parseVersion(name); v != nil && v.String() == name && s.has(v) {
			all = append(all, v)
		}
	}
	slices.SortFunc(all, func(a, b *version.Version) int { return b.Compare(a) })
	return all, nil
}

// maxPinLength is several times the longest constraint anyone writes, and
// keeps a version short enough to be a file name.
const maxPinLength = 200

// parseVersion returns nil unless text is a whole version, such as 1.13.5 or
// v1.14.0-rc1.
func parseVersion(text string) *version.Version {
	core, _, _ := strings.Cut(text, "-")
	core, _, _ = strings.Cut(core, "+")
	if len(text) > maxPinLength || strings.Count(core, ".") != 2 || !isNumeric(strings.TrimPrefix(core, "v")) {
		return nil
	}
	v, err := version.NewVersion(text)
	if err != nil {
		return nil
	}
	return v
}

func isNumeric(text string) bool {
	return text != "" && strings.Trim(text, "0123456789.") == ""
}

// managersStores lists the directories to search after PATH and TFMEND_HOME, in order.
// The shims on PATH, given with links resolved, reveal a tfenv that is installed somewhere unusual.
func managersStores(shims []string) []store {
	roots := tfenvRoots()
	for _, path := range shims {
		roots = append(roots, filepath.Join(path, "..", ".."))
	}
	return slices.Concat(tfenvStores(roots), []store{tenvStore(), asdfStore()}, miseStores(), []store{tfswitchStore()})
}

// tfenvRoots lists where tfenv may keep its versions and its global choice.
func tfenvRoots() []string {
	roots := []string{
		cmp.Or(os.Getenv("TFENV_CONFIG_DIR"), inHome(".config", "tfenv")),
		cmp.Or(os.Getenv("TFENV_ROOT"), inHome(".tfenv")),
	}
	// A package manager puts tfenv's directory anywhere, and links bin/tfenv from there.
	for path := range pathBinaries("tfenv") {
		if target, err := filepath.EvalSymlinks(path); err == nil {
			if root := filepath.Join(target, "..", ".."); exists(filepath.Join(root, "versions")) {
				return append(roots, root)
			}
		}
	}
	return roots
}

func tfenvStores(roots []string) []store {
	var all []store
	for _, root := range roots {
		all = append(all, store{name: "tfenv's store", dir: filepath.Join(root, "versions")})
	}
	return all
}

func tenvStore() store {
	root := cmp.Or(os.Getenv("TENV_ROOT"), os.Getenv("TFENV_ROOT"), inHome(".tenv"))
	return store{name: "tenv's store", dir: filepath.Join(root, "Terraform")}
}

func asdfStore() store {
	data := cmp.Or(os.Getenv("ASDF_DATA_DIR"), inHome(".asdf"))
	return store{name: "asdf's store", dir: filepath.Join(data, "installs", "terraform"), bin: "bin"}
}

// miseStores has an entry for each layout that mise's backends use.
func miseStores() []store {
	const name = "mise's store"
	dataHome := cmp.Or(os.Getenv("XDG_DATA_HOME"), inHome(".local", "share"))
	installs := filepath.Join(cmp.Or(os.Getenv("MISE_DATA_DIR"), filepath.Join(dataHome, "mise")), "installs")
	return []store{
		{name: name, dir: filepath.Join(installs, "terraform")},
		{name: name, dir: filepath.Join(installs, "terraform"), bin: "bin"},
		{name: name, dir: filepath.Join(installs, "aqua-hashicorp-terraform")},
	}
}

func tfswitchStore() store {
	parent := cmp.Or(os.Getenv("TF_INSTALL_PATH"), inHome())
	return store{name: "tfswitch's store", dir: filepath.Join(parent, ".terraform.versions"), prefix: "terraform_"}
}
