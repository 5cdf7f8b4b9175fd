package resume

import (
	"cmp"
	"fmt"
	"sync"

	tfjson "github.com/hashicorp/terraform-json"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"
	ctymsgpack "github.com/zclconf/go-cty/cty/msgpack"

	"tfmend/internal/addr"
	"tfmend/internal/tfstate"
	"tfmend/wrapper/internal/tfcli"
)

// encoder packs an object as a plan stores it. That takes its provider's schema,
// which can take seconds to load, so it is loaded only if an object is replaced.
func encoder(tf *tfcli.Client) func(*tfstate.Object) ([]byte, error) {
	load := sync.OnceValues(tf.Schemas)
	return func(o *tfstate.Object) ([]byte, error) {
		schemas, err := load()
		if err != nil {
			return nil, fmt.Errorf("cannot load the providers' schemas, to replace %s: %w", o.Address(), err)
		}
		_, source, _ := addr.ParseProvider(o.Provider())
		schema := cmp.Or(schemas.Schemas[source], &tfjson.ProviderSchema{}).ResourceSchemas[o.Type()]
		if schema == nil {
			return nil, fmt.Errorf("the provider of %s has no schema for it", o.Address())
		}
		typ := blockType(schema.Block)
		value, err := ctyjson.Unmarshal([]byte(o.Attribute("").Raw), typ)
		if err != nil {
			return nil, fmt.Errorf("the state of %s does not fit its provider's schema", o.Address())
		}
		return ctymsgpack.Marshal(value, typ)
	}
}

// blockType returns the type of the objects that a schema describes.
func blockType(b *tfjson.SchemaBlock) cty.Type {
	if b == nil {
		return cty.EmptyObject
	}
	fields := attributeTypes(b.Attributes)
	for name, nested := range b.NestedBlocks {
		fields[name] = nest(nested.NestingMode, blockType(nested.Block))
	}
	return cty.Object(fields)
}

func attributeTypes(attributes map[string]*tfjson.SchemaAttribute) map[string]cty.Type {
	fields := map[string]cty.Type{}
	for name, a := range attributes {
		if fields[name] = a.AttributeType; a.AttributeNestedType != nil {
			object := cty.Object(attributeTypes(a.AttributeNestedType.Attributes))
			fields[name] = nest(a.AttributeNestedType.NestingMode, object)
		}
	}
	return fields
}

func nest(mode tfjson.SchemaNestingMode, element cty.Type) cty.Type {
	switch mode {
	case tfjson.SchemaNestingModeSet:
		return cty.Set(element)
	case tfjson.SchemaNestingModeList:
		return cty.List(element)
	case tfjson.SchemaNestingModeMap:
		return cty.Map(element)
	default:
		return element
	}
}
