package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"tfmend/internal/tffiles"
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
