package installer

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

// A miseConfig is the part of a mise.toml or mise.lock that bears on a version.
// The values are untyped because each may be a string, a table or a list of either.
type miseConfig struct {
	Tools     map[string]any `toml:"tools"`
	Vars      any            `toml:"vars"`
	Env       any            `toml:"env"`
	ToolAlias any            `toml:"tool_alias"`
	Alias     any            `toml:"alias"` // the older name of tool_alias
}

// readMise takes only a version from the file. It runs no hook and no template
// function, so the file need not be one that mise trusts.
func readMise(text, path string) (*pin, error) {
	if filepath.Base(path) == ".tool-versions" { // MISE_GLOBAL_CONFIG_FILE may name one
		return readToolVersions(text, path)
	}
	var config miseConfig
	if err := decodeTOML(text, path, &config); err != nil {
		return nil, err
	}
	tool, entries := config.terraform()
	source := whereIs(text, path, "tools", tool)
	var versions []string
	for _, entry := range entries {
		if !suitsThisSystem(entry) {
			continue
		}
		version, err := config.resolve(entry)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", source, err)
		}
		versions = append(versions, version)
	}
	if versions == nil {
		return nil, nil
	}
	p, err := firstInstalled(versions, source, miseStores())
	if err != nil || !p.isLoose() {
		return p, err
	}
	return lockedBy(miseLockFile(path), p)
}

// terraform returns the name that the file gives Terraform, and its entries.
func (c miseConfig) terraform() (tool string, entries []any) {
	for _, tool := range terraformTools {
		if value, ok := c.Tools[tool]; ok {
			return tool, asList(value)
		}
	}
	return "", nil
}

// resolve returns the version that an entry stands for.
func (c miseConfig) resolve(entry any) (string, error) {
	version, isText := entry.(string)
	if !isText {
		version = textAt(entry, "version")
		for _, scope := range [...]string{"prefix", "ref", "path"} {
			if value := textAt(entry, scope); value != "" {
				version = scope + ":" + value
			}
		}
	}
	if version == "" {
		return "", fmt.Errorf(`terraform needs a version in quotes, as in "1.13.5" or { version = "1.13.5" }`)
	}
	if strings.Contains(version, "{{") || strings.Contains(version, "{%") {
		expanded := c.expand(version)
		// The message quotes the template, since a variable's value could be a secret.
		if _, err := parseToolVersion(expanded, ""); err != nil {
			return "", fmt.Errorf("tfmend cannot get a version from the template %q; set TFMEND_VERSION",
				shorten(version, 60))
		}
		return expanded, nil
	}
	return cmp.Or(textAt(c.ToolAlias, "terraform", "versions", version),
		textAt(c.Alias, "terraform", "versions", version), version), nil
}

// expand evaluates a template that only looks up one variable, and returns ""
// for any other.
func (c miseConfig) expand(template string) string {
	const quoted = `["']([^"']*)["']`
	lookup := regexp.MustCompile(`^\{\{(?:(env|vars)\.(\w+)(?:\|default\(value=` + quoted + `\))?` +
		`|get_env\(name=` + quoted + `(?:,default=` + quoted + `)?\))\}\}$`)
	match := lookup.FindStringSubmatch(strings.ReplaceAll(template, " ", ""))
	if match == nil {
		return ""
	}
	name, fallback := match[2]+match[4], match[3]+match[5]
	if match[1] == "vars" {
		return cmp.Or(textAt(c.Vars, name), fallback)
	}
	return cmp.Or(textAt(c.Env, name), os.Getenv(name), fallback)
}

// suitsThisSystem applies an entry's "os" option.
func suitsThisSystem(entry any) bool {
	table, _ := entry.(map[string]any)
	if table["os"] == nil {
		return true
	}
	system := strings.Replace(runtime.GOOS, "darwin", "macos", 1)
	arch := strings.Replace(runtime.GOARCH, "amd64", "x64", 1)
	return slices.ContainsFunc(asList(table["os"]), func(name any) bool {
		return name == system || name == runtime.GOOS || name == system+"/"+arch
	})
}

// lockedBy narrows p to the version in a mise.lock, if that has one that p allows.
func lockedBy(path string, p *pin) (*pin, error) {
	var lock miseConfig
	if err := readTOML(path, &lock); err != nil {
		return nil, err
	}
	_, entries := lock.terraform()
	for _, entry := range entries {
		if v := parseVersion(textAt(entry, "version")); p.allows(v) {
			locked := p.only(v)
			locked.origin += fmt.Sprintf(", which %s locks at %s", path, v)
			return locked, nil
		}
	}
	return p, nil
}

func asList(value any) []any {
	if list, ok := value.([]any); ok {
		return list
	}
	return []any{value}
}

// textAt follows keys through nested tables, and returns "" unless they lead to a string.
func textAt(value any, keys ...string) string {
	for _, key := range keys {
		table, _ := value.(map[string]any)
		value = table[key]
	}
	text, _ := value.(string)
	return text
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

// miseEnvironments returns the names that select further files, as ci selects mise.ci.toml. The
// last wins. They are in MISE_ENV, or else in the nearest miserc file that has any.
func miseEnvironments(dir string) ([]string, error) {
	if names := strings.Fields(strings.ReplaceAll(os.Getenv("MISE_ENV"), ",", " ")); len(names) > 0 {
		return names, nil
	}
	var paths []string
	for dir := range upFrom(dir) {
		paths = append(paths, under(dir, ".miserc.toml", ".config/miserc.toml")...)
	}
	for _, path := range append(paths, filepath.Join(miseConfigDir(inHome()), "miserc.toml")) {
		var miserc struct {
			Env []string `toml:"env"`
		}
		if err := readTOML(path, &miserc); err != nil || len(miserc.Env) > 0 {
			return miserc.Env, err
		}
	}
	return nil, nil
}

// miseSuffixes lists the endings of the environments' files, in order of precedence.
func miseSuffixes(environments []string) []string {
	var suffixes []string
	for _, name := range slices.Backward(environments) {
		suffixes = append(suffixes, "."+name+".local.toml", "."+name+".toml")
	}
	return suffixes
}

// miseProjectFiles lists where mise looks for configuration in dir, in its order of precedence.
func miseProjectFiles(dir string, environments []string) []string {
	if names := os.Getenv("MISE_OVERRIDE_CONFIG_FILENAMES"); names != "" {
		return under(dir, strings.Split(names, ":")...)
	}

	// Most of the names are in three subdirectories. Asking for those first
	// spares every start some twenty system calls for each directory.
	has := map[string]bool{"": true}
	for _, sub := range [...]string{"mise/", ".mise/", ".config/"} {
		has[sub] = exists(filepath.Join(dir, sub))
	}
	var names []string
	add := func(suffix string, stems ...string) {
		for _, stem := range stems {
			if has[stem[:strings.Index(stem, "/")+1]] {
				names = append(names, stem+suffix)
			}
		}
	}
	for _, suffix := range miseSuffixes(environments) {
		add(suffix, ".mise", ".mise/config", "mise", "mise/config", ".config/mise", ".config/mise/config")
	}
	for _, suffix := range [...]string{".local.toml", ".toml"} {
		add(suffix, ".mise", "mise")
		if name := os.Getenv("MISE_DEFAULT_CONFIG_FILENAME"); name != "" && suffix == ".toml" {
			names = append(names, name)
		}
		add(suffix, "mise/config", ".mise/config", ".config/mise", ".config/mise/mise", ".config/mise/config")
	}
	if has[".config/"] {
		return append(under(dir, names...), miseFragments(filepath.Join(dir, ".config", "mise"))...)
	}
	return under(dir, names...)
}

// miseGlobalFiles lists the user's configuration, and then the system's.
func miseGlobalFiles(home string, environments []string) []string {
	systemDir := cmp.Or(os.Getenv("MISE_SYSTEM_CONFIG_DIR"), os.Getenv("MISE_SYSTEM_DIR"), "/etc/mise")
	system := miseFilesIn(systemDir, environments)
	if path := os.Getenv("MISE_GLOBAL_CONFIG_FILE"); path != "" {
		return append([]string{path}, system...)
	}
	return append(miseFilesIn(miseConfigDir(home), environments), system...)
}

func miseConfigDir(home string) string {
	configHome := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config"))
	return cmp.Or(os.Getenv("MISE_CONFIG_DIR"), filepath.Join(configHome, "mise"))
}

func miseFilesIn(configDir string, environments []string) []string {
	if !exists(configDir) {
		return nil
	}
	var paths []string
	for _, suffix := range append(miseSuffixes(environments), ".local.toml", ".toml") {
		paths = append(paths, under(configDir, "mise"+suffix, "config"+suffix)...)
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
