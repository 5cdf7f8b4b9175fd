package config

import (
	"bytes"
	"maps"
	"strings"
)

// Sources holds the text of a configuration. It is keyed by the module's key as
// init records it ("" for the root, else "a.b"), and then by the file's name.
// Line ends are evened out, since a plan may come from a checkout on another system.
type Sources map[string]map[string][]byte

// Add stores one file.
func (s Sources) Add(module, name string, text []byte) {
	if s[module] == nil {
		s[module] = map[string][]byte{}
	}
	s[module][name] = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
}

// Changed names the files in which now differs from s. same decides for a file that both have.
func (s Sources) Changed(now Sources, same func(name string, was, is []byte) bool) (changed []string) {
	for module, was := range s {
		names := maps.Clone(was)
		maps.Copy(names, now[module])
		for name := range names {
			old, had := was[name]
			text, has := now[module][name]
			// Terraform's plan lacks the files that only OpenTofu reads, and OpenTofu's those that they stand in for.
			stem, isJSON := strings.CutSuffix(name, ".json")
			tofu := strings.TrimSuffix(stem, ".tf") + ".tofu"
			if isJSON {
				tofu += ".json"
			}
			if _, shadowed := was[tofu]; !had && (shadowed || strings.HasSuffix(stem, ".tofu")) ||
				had && has && (bytes.Equal(old, text) || same(name, old, text)) {
				continue
			}
			if module != "" {
				name += " of module " + module
			}
			changed = append(changed, name)
		}
	}
	return changed
}
