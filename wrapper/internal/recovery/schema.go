package recovery

import (
	tfjson "github.com/hashicorp/terraform-json"
	"github.com/zclconf/go-cty/cty"
)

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
