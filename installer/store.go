package installer

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/hashicorp/go-version"
	"github.com/hashicorp/hc-install/product"
)

// A store is a directory with one subdirectory per version.
type store struct {
	name string // for messages
	dir  string
	bin  string // the binary's directory within a version's, if any
}

// stores lists the places to look after PATH, in order. The shims on PATH
// reveal a tfenv that is installed somewhere unusual.
func (in *Installer) stores(shims []*binary) []store {
	userHome, _ := os.UserHomeDir()
	root := func(variable, usual string) string {
		return cmp.Or(os.Getenv(variable), filepath.Join(userHome, usual))
	}
	const tfenv = "tfenv's store"
	all := []store{
		in.home.store(),
		{name: tfenv, dir: filepath.Join(root("TFENV_CONFIG_DIR", ".config/tfenv"), "versions")},
		{name: tfenv, dir: filepath.Join(root("TFENV_ROOT", ".tfenv"), "versions")},
	}
	for _, b := range shims {
		all = append(all, store{name: tfenv, dir: filepath.Join(b.target, "..", "..", "versions")})
	}
	all = append(all,
		store{name: "tenv's store", dir: filepath.Join(root("TENV_ROOT", ".tenv"), "Terraform")},
		store{name: "asdf's store", dir: filepath.Join(root("ASDF_DATA_DIR", ".asdf"), "installs", "terraform"), bin: "bin"},
		store{name: "mise's store", dir: filepath.Join(root("MISE_DATA_DIR", ".local/share/mise"), "installs", "terraform")},
	)
	// With no home directory these come out relative, which is to say inside
	// the checkout.
	return slices.DeleteFunc(all, func(s store) bool { return !filepath.IsAbs(s.dir) })
}

func (s store) binary(v *version.Version) string {
	return filepath.Join(s.dir, v.String(), s.bin, product.Terraform.BinaryName())
}

func (s store) has(v *version.Version) bool {
	_, err := exec.LookPath(s.binary(v))
	return err == nil
}

// versions lists what the store holds, newest first.
func (s store) versions() ([]*version.Version, error) {
	entries, err := os.ReadDir(s.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var all []*version.Version
	for _, entry := range entries {
		if v := parseVersion(entry.Name()); v != nil && v.String() == entry.Name() && s.has(v) {
			all = append(all, v)
		}
	}
	slices.SortFunc(all, func(a, b *version.Version) int { return b.Compare(a) })
	return all, nil
}
