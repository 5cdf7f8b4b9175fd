package rules

import (
	"encoding/json"
	"reflect"
	"strconv"
)

// Instance is one object in a state, managed or read by a data source.
type Instance struct {
	Address string
	// Provider is the configuration that it was last applied with.
	Provider string
	// Attributes is a JSON object.
	Attributes string
	// Dependencies are resources, without instance keys, indirect ones included.
	Dependencies []string
}

// Instances lists a state's objects, deposed ones included.
func (s *State) Instances() []Instance {
	if s == nil {
		return nil
	}
	var instances []Instance
	for _, r := range s.resources {
		for _, o := range r.objects {
			i := Instance{Address: o.address, Provider: r.provider, Attributes: o.Attribute("").Raw}
			for _, dependency := range o.get("dependencies").Array() {
				i.Dependencies = append(i.Dependencies, dependency.Str)
			}
			instances = append(instances, i)
		}
	}
	return instances
}

// Triggers reports whether the change sets off a replace_triggered_by that names
// its object, or the attribute at this path in it.
func (c Change) Triggers(path []string) bool {
	if c.Action != Update && c.Action != Replace {
		return false
	}
	if len(path) == 0 || c.values == nil {
		return true
	}
	before, after, unknown := c.values.Before, c.values.After, c.values.AfterUnknown
	for _, step := range path {
		if unknown == true {
			break
		}
		before, after, unknown = element(before, step), element(after, step), element(unknown, step)
	}
	return unknown == true || !reflect.DeepEqual(before, after)
}

// Planned returns what is known of an attribute's new value, as JSON.
func (c Change) Planned(attribute string) string {
	if c.values == nil {
		return ""
	}
	text, _ := json.Marshal(element(c.values.After, attribute)) // it was decoded from JSON
	return string(text)
}

func element(value any, key string) any {
	switch value := value.(type) {
	case map[string]any:
		return value[key]
	case []any:
		if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(value) {
			return value[i]
		}
	}
	return nil
}
