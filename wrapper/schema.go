package wrapper

import (
	"encoding/json"
	"sync"

	tfjson "github.com/hashicorp/terraform-json"
	"github.com/zclconf/go-cty/cty"
	"go.uber.org/zap"
)

// setFinder tells sets from lists, which look alike in a plan's JSON. Loading
// the schemas can take seconds, so it waits for the first question. Without
// them, order counts everywhere, which can only lead to a refusal.
func (r *run) setFinder() func(provider, resourceType string, path []string) bool {
	load := sync.OnceValue(func() (schemas tfjson.ProviderSchemas) {
		text, err := r.queryJSON(r.compose("providers schema -json", nil))
		if err == nil {
			err = json.Unmarshal(text, &schemas)
		}
		if err != nil {
			r.console.Log.Warn("cannot load the providers' schemas", zap.Error(err))
		}
		return schemas
	})
	return func(provider, resourceType string, path []string) bool {
		p := load().Schemas[provider]
		if p == nil || p.ResourceSchemas[resourceType] == nil {
			return false
		}
		t := blockType(p.ResourceSchemas[resourceType].Block)
		for _, step := range path {
			switch {
			case t.IsObjectType() && t.HasAttribute(step):
				t = t.AttributeType(step)
			case t.IsCollectionType():
				t = t.ElementType()
			default:
				return false
			}
		}
		return t.IsSetType()
	}
}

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
			fields[name] = nest(a.AttributeNestedType.NestingMode, cty.Object(attributeTypes(a.AttributeNestedType.Attributes)))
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
