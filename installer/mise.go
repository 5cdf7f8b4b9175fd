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
	home, _ := os.UserHomeDir()
	p, err := firstInstalled(versions, source, miseStores(home))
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
	if !exists(path) {
		return p, nil
	}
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
