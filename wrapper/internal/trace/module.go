package trace

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"tfmend/internal/tffiles"
	"tfmend/wrapper/internal/config"
)

type module struct {
	// blocks is keyed as references are written: "local.a", "var.a", "data.a.b",
	// and also "output.a" and "provider.name.alias". A local has the argument "value".
	blocks map[string]block
	// types gives the type of each provider that has a source, by its local name.
	types map[string]string
	// versions holds the version constraint of each required provider, by its local name.
	versions map[string]string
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
