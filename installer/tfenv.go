package installer

import (
	"cmp"
	"os"
	"path/filepath"
)

// parseTfenvPin is parsePin for what tfenv and its successor tenv read. Each has
// a mode in which it settles a loose pin by the versions that it has installed.
func parseTfenvPin(text, source string) (*pin, error) {
	p, err := parsePin(text, source)
	if err != nil || !p.isLoose() {
		return p, err
	}
	home, _ := os.UserHomeDir()
	switch {
	case isOnPath("tenv"):
		if cmp.Or(os.Getenv("TENV_FORCE_REMOTE"), os.Getenv("TFENV_FORCE_REMOTE")) != "true" {
			p.own = []store{tenvStore(home)}
		}
	case p.strategy == latest && cmp.Or(os.Getenv("TFENV_AUTO_INSTALL"), "true") != "true":
		p.own = tfenvStores(tfenvRoots(home))
	}
	return p, nil
}

// tfenvRoots lists where tfenv may keep its versions and its global choice.
func tfenvRoots(home string) []string {
	roots := []string{
		cmp.Or(os.Getenv("TFENV_CONFIG_DIR"), filepath.Join(home, ".config", "tfenv")),
		cmp.Or(os.Getenv("TFENV_ROOT"), filepath.Join(home, ".tfenv")),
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

// tfenvGlobalFiles lists where `tfenv use` may have written its choice.
func tfenvGlobalFiles(home string) []string {
	var paths []string
	for _, root := range tfenvRoots(home) {
		paths = append(paths, filepath.Join(root, "version"))
	}
	return paths
}

func tenvStore(home string) store {
	root := cmp.Or(os.Getenv("TENV_ROOT"), os.Getenv("TFENV_ROOT"), filepath.Join(home, ".tenv"))
	return store{name: "tenv's store", dir: filepath.Join(root, "Terraform")}
}

// tenvFile names one of the files that tenv keeps beside its versions.
func tenvFile(name string) func(home string) []string {
	return func(home string) []string { return []string{filepath.Join(tenvStore(home).dir, name)} }
}
