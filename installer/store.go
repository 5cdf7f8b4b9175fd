package installer

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/hashicorp/go-version"
)

// A store is a directory with one entry per version.
type store struct {
	name string // for messages
	dir  string
	bin  string // the binary's directory within a version's, if any
	// prefix is set where an entry is the binary itself, named by this and the version.
	prefix string
}

// managersStores lists the directories to search after PATH and TFMEND_HOME, in order.
// The shims on PATH reveal a tfenv that is installed somewhere unusual.
func managersStores(shims []*binary) []store {
	home, _ := os.UserHomeDir()
	roots := tfenvRoots(home)
	for _, b := range shims {
		roots = append(roots, filepath.Join(b.target, "..", ".."))
	}
	tfswitch := filepath.Join(cmp.Or(os.Getenv("TF_INSTALL_PATH"), home), ".terraform.versions")
	return slices.Concat(
		tfenvStores(roots),
		[]store{tenvStore(home)},
		asdfStores(home),
		miseStores(home),
		[]store{{name: "tfswitch's store", dir: tfswitch, prefix: "terraform_"}})
}

func asdfStores(home string) []store {
	data := cmp.Or(os.Getenv("ASDF_DATA_DIR"), filepath.Join(home, ".asdf"))
	return []store{{name: "asdf's store", dir: filepath.Join(data, "installs", "terraform"), bin: "bin"}}
}

// miseStores has an entry for each layout that mise's backends use.
func miseStores(home string) []store {
	const name = "mise's store"
	dataHome := cmp.Or(os.Getenv("XDG_DATA_HOME"), filepath.Join(home, ".local", "share"))
	installs := filepath.Join(cmp.Or(os.Getenv("MISE_DATA_DIR"), filepath.Join(dataHome, "mise")), "installs")
	return []store{
		{name: name, dir: filepath.Join(installs, "terraform")},
		{name: name, dir: filepath.Join(installs, "terraform"), bin: "bin"},
		{name: name, dir: filepath.Join(installs, "aqua-hashicorp-terraform")},
	}
}

func (s store) binary(v *version.Version) string {
	name := binaryName()
	if s.prefix != "" {
		return filepath.Join(s.dir, s.prefix+v.String()+filepath.Ext(name))
	}
	return filepath.Join(s.dir, v.String(), s.bin, name)
}

// best returns the version in s that p prefers, or nil.
func (s store) best(p *pin) *version.Version {
	switch {
	case !filepath.IsAbs(s.dir):
		// With no home directory the path is relative, which is to say inside the checkout.
		return nil
	case p.strategy != exactly:
		versions, _ := s.versions() // a store that cannot be read offers nothing
		return p.best(versions)
	case s.has(p.exact):
		return p.exact
	}
	return nil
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
		name := strings.TrimSuffix(strings.TrimPrefix(entry.Name(), s.prefix), ".exe")
		if v := parseVersion(name); v != nil && v.String() == name && s.has(v) {
			all = append(all, v)
		}
	}
	slices.SortFunc(all, func(a, b *version.Version) int { return b.Compare(a) })
	return all, nil
}

func binaryName() string {
	if runtime.GOOS == "windows" {
		return "terraform.exe"
	}
	return "terraform"
}
