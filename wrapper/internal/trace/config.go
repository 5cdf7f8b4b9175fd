// Package trace finds what a provider block takes its settings from, by
// following its references through locals, modules and data sources. It reads
// the configuration itself, since a plan's JSON leaves locals out.
package trace

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"tfmend/internal/addr"
	"tfmend/internal/tffiles"
	"tfmend/wrapper/internal/hclfile"
)

// Config is a root module and the modules that it calls.
type Config struct {
	// modules is keyed as init records them: "" for the root, else "a.b".
	modules map[string]*module
	// settings holds every module's provider blocks.
	settings map[addr.Provider]block
}

type module struct {
	// blocks is keyed as references are written: "local.a", "var.a", "data.a.b",
	// and also "output.a" and "provider.name.alias". A local has the argument "value".
	blocks map[string]block
	// types gives the type of each provider that has a source, by its local name.
	types map[string]string
}

// Load reads the root module in dir, and those that init recorded in dataDir.
func Load(dir, dataDir string) (*Config, error) {
	type record struct{ Key, Dir string }
	manifest := struct{ Modules []record }{[]record{{"", "."}}}
	data, err := os.ReadFile(filepath.Join(dataDir, "modules", "modules.json"))
	if err == nil {
		err = json.Unmarshal(data, &manifest)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the list of modules: %w", err)
	}
	dirs := map[string]string{}
	for _, m := range manifest.Modules {
		if dirs[m.Key] = m.Dir; !filepath.IsAbs(m.Dir) {
			dirs[m.Key] = filepath.Join(dir, m.Dir)
		}
	}
	dirs[""] = dir
	c := &Config{modules: map[string]*module{}, settings: map[addr.Provider]block{}}
	return c, c.load(nil, dirs)
}

// load follows the module calls, since the record keeps some that are gone.
func (c *Config) load(calls address, dirs map[string]string) error {
	key := moduleKey(calls)
	if dirs[key] == "" {
		return fmt.Errorf("module %s is not installed", key)
	}
	m, err := readModule(dirs[key])
	if err != nil {
		return err
	}
	c.modules[key] = m
	for name, b := range m.blocks {
		switch kind, _, _ := strings.Cut(name, "."); kind {
		case "module":
			err = cmp.Or(err, c.load(calls.child(name, anyKey), dirs))
		case "provider":
			c.settings[c.provider(calls, name)] = b
		}
	}
	return err
}

// module returns the module that these calls lead to. One that is no longer in
// the configuration is empty.
func (c *Config) module(calls address) *module {
	return cmp.Or(c.modules[moduleKey(calls)], &module{})
}

func moduleKey(calls address) string {
	var names []string
	for _, call := range calls {
		names = append(names, strings.TrimPrefix(call.name, "module."))
	}
	return strings.Join(names, ".")
}

func readModule(dir string) (*module, error) {
	files, err := tffiles.List(dir)
	if err != nil {
		return nil, err
	}
	m := &module{blocks: map[string]block{}, types: map[string]string{}}
	for _, file := range files {
		name := file.Name
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return nil, err
		}
		body, err := hclfile.Parse(filepath.Join(dir, name), data)
		if err != nil {
			return nil, err
		}
		m.read(body)
	}
	return m, nil
}

func (m *module) read(body hcl.Body) {
	kind := func(name string, labels ...string) hcl.BlockHeaderSchema {
		return hcl.BlockHeaderSchema{Type: name, LabelNames: labels}
	}
	for _, b := range hclfile.Blocks(body, kind("terraform"), kind("locals"),
		kind("variable", "name"), kind("output", "name"), kind("module", "name"), kind("provider", "name"),
		kind("resource", "type", "name"), kind("data", "type", "name"), kind("ephemeral", "type", "name")) {
		switch name, args := strings.Join(b.Labels, "."), readBlock(b.Body); b.Type {
		case "terraform":
			for _, required := range hclfile.Blocks(b.Body, kind("required_providers")) {
				for local, value := range readBlock(required.Body) {
					if source := constant(field(value, "source")); source != "" {
						m.types[local] = strings.ToLower(path.Base(source))
					}
				}
			}
		case "locals":
			for local, value := range args {
				m.merge("local."+local, block{"value": value})
			}
		case "provider":
			m.merge("provider."+name+"."+constant(args["alias"]), args)
		case "variable":
			m.merge("var."+name, args)
		case "resource":
			m.merge(name, args)
		default:
			m.merge(b.Type+"."+name, args)
		}
	}
}

// merge adds a block, or overrides the arguments that it sets.
func (m *module) merge(name string, args block) {
	for arg, value := range m.blocks[name] {
		if args[arg] == nil {
			args[arg] = value
		}
	}
	m.blocks[name] = args
}

// Public reports whether a root variable is declared, and neither sensitive nor ephemeral.
func (c *Config) Public(variable string) bool {
	b := c.module(nil).blocks["var."+variable]
	return b != nil && constant(b["sensitive"]) != "true" && constant(b["ephemeral"]) != "true"
}
