package installer

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// miseProjectFiles lists where mise looks for configuration in one directory,
// in mise's order of precedence.
func (s *search) miseProjectFiles(dir string) []string {
	var paths []string
	if names := os.Getenv("MISE_OVERRIDE_CONFIG_FILENAMES"); names != "" {
		for name := range strings.SplitSeq(names, ":") {
			paths = append(paths, filepath.Join(dir, name))
		}
		return paths
	}

	// Most of the names are in three subdirectories. Asking for those first
	// spares every start some twenty system calls for each directory.
	has := map[string]bool{"": true}
	for _, sub := range [...]string{"mise/", ".mise/", ".config/"} {
		has[sub] = exists(filepath.Join(dir, sub))
	}
	add := func(suffix string, stems ...string) {
		for _, stem := range stems {
			if has[stem[:strings.Index(stem, "/")+1]] {
				paths = append(paths, filepath.Join(dir, stem+suffix))
			}
		}
	}
	for _, env := range slices.Backward(s.miseEnvironments) {
		for _, suffix := range [...]string{"." + env + ".local.toml", "." + env + ".toml"} {
			add(suffix, ".mise", ".mise/config", "mise", "mise/config", ".config/mise", ".config/mise/config")
		}
	}
	for _, suffix := range [...]string{".local.toml", ".toml"} {
		add(suffix, ".mise", "mise")
		if name := os.Getenv("MISE_DEFAULT_CONFIG_FILENAME"); name != "" && suffix == ".toml" {
			paths = append(paths, filepath.Join(dir, name))
		}
		add(suffix, "mise/config", ".mise/config", ".config/mise", ".config/mise/mise", ".config/mise/config")
	}
	if has[".config/"] {
		paths = append(paths, miseFragments(filepath.Join(dir, ".config", "mise"))...)
	}
	return paths
}

// miseGlobalFiles lists the user's configuration, and then the system's.
func (s *search) miseGlobalFiles(home string) []string {
	system := s.miseFilesIn(cmp.Or(os.Getenv("MISE_SYSTEM_CONFIG_DIR"), os.Getenv("MISE_SYSTEM_DIR"), "/etc/mise"))
	if path := os.Getenv("MISE_GLOBAL_CONFIG_FILE"); path != "" {
		return append([]string{path}, system...)
	}
	return append(s.miseFilesIn(miseConfigDir(home)), system...)
}

func miseConfigDir(home string) string {
	configHome := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config"))
	return cmp.Or(os.Getenv("MISE_CONFIG_DIR"), filepath.Join(configHome, "mise"))
}

func (s *search) miseFilesIn(configDir string) []string {
	if !exists(configDir) {
		return nil
	}
	var suffixes, paths []string
	for _, env := range slices.Backward(s.miseEnvironments) {
		suffixes = append(suffixes, "."+env+".local.toml", "."+env+".toml")
	}
	for _, suffix := range append(suffixes, ".local.toml", ".toml") {
		paths = append(paths, filepath.Join(configDir, "mise"+suffix), filepath.Join(configDir, "config"+suffix))
	}
	return append(paths, miseFragments(configDir)...)
}

// miseFragments lists the files in conf.d, of which the last by name wins.
func miseFragments(configDir string) []string {
	dir := filepath.Join(configDir, "conf.d")
	entries, _ := os.ReadDir(dir) // most people have none
	var paths []string
	for _, entry := range slices.Backward(entries) {
		if name := entry.Name(); filepath.Ext(name) == ".toml" && name[0] != '.' {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths
}

// findMiseEnvironments sets s.miseEnvironments from MISE_ENV, or else from the
// nearest miserc file that names any. It is a source that never gives a pin.
func (s *search) findMiseEnvironments() (*pin, error) {
	s.miseEnvironments = strings.FieldsFunc(os.Getenv("MISE_ENV"), func(r rune) bool { return r == ',' || r == ' ' })
	var paths []string
	for dir := range upFrom(s.dir) {
		paths = append(paths, filepath.Join(dir, ".miserc.toml"), filepath.Join(dir, ".config", "miserc.toml"))
	}
	for _, path := range append(paths, filepath.Join(miseConfigDir(s.home), "miserc.toml")) {
		if len(s.miseEnvironments) > 0 || !exists(path) {
			continue
		}
		var miserc struct {
			Env []string `toml:"env"`
		}
		if err := readTOML(path, &miserc); err != nil {
			return nil, err
		}
		s.miseEnvironments = miserc.Env
	}
	return nil, nil
}

// miseLockFile names the lock file that belongs to a configuration file:
// mise.lock for .mise.toml, and mise.ci.lock for config.ci.toml.
func miseLockFile(config string) string {
	dir := filepath.Dir(config)
	if filepath.Base(dir) == "conf.d" {
		return filepath.Join(filepath.Dir(dir), "mise.lock")
	}
	_, suffix, _ := strings.Cut(strings.TrimPrefix(filepath.Base(config), "."), ".")
	return filepath.Join(dir, "mise."+strings.TrimSuffix(suffix, "toml")+"lock")
}
