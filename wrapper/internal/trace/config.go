// Package trace finds what a provider block or a resource takes its values from, by
// following its references through locals, modules and data sources. It reads
// the configuration itself, since a plan's JSON leaves locals out.
package trace

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"tfmend/internal/addr"
	"tfmend/internal/tffiles"
	"tfmend/wrapper/internal/config"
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
	// versions holds the version constraint of each required provider, by its local name.
	versions map[string]string
}

// Load reads a configuration from its text.
func Load(sources config.Sources) (*Config, error) {
	c := &Config{modules: map[string]*module{}, settings: map[addr.Provider]block{}}
	return c, c.load(nil, sources)
}

// load follows the module calls, since init's record keeps some modules that are gone.
func (c *Config) load(calls address, sources config.Sources) error {
	key := moduleKey(calls)
	m, err := readModule(sources[key])
	if err != nil {
		return err
	}
	c.modules[key] = m
	for name, b := range m.blocks {
		switch kind, _, _ := strings.Cut(name, "."); kind {
		case "module":
			err = cmp.Or(err, c.load(calls.child(name, anyKey), sources))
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

func readModule(texts map[string][]byte) (*module, error) {
	m := &module{blocks: map[string]block{}, types: map[string]string{}, versions: map[string]string{}}
	for _, file := range tffiles.Among(slices.Sorted(maps.Keys(texts))) {
		body, err := config.ParseHCL(file.Name, texts[file.Name])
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
	for _, b := range config.Blocks(body, kind("terraform"), kind("locals"), kind("check", "name"),
		kind("variable", "name"), kind("output", "name"), kind("module", "name"), kind("provider", "name"),
		kind("resource", "type", "name"), kind("data", "type", "name"), kind("ephemeral", "type", "name")) {
		switch name, args := strings.Join(b.Labels, "."), readBlock(b.Body); b.Type {
		case "terraform":
			for _, required := range config.Blocks(b.Body, kind("required_providers")) {
				for local, value := range readBlock(required.Body) {
					m.versions[local] = cmp.Or(constant(field(value, "version")), constant(value))
					if source := constant(field(value, "source")); source != "" {
						m.types[local] = strings.ToLower(path.Base(source))
					}
				}
			}
		case "check":
			m.read(b.Body) // for its data source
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
