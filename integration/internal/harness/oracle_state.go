//go:build unix

package harness

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
)

// addState adds everything in a state file but its serial and lineage.
func (f *facts) addState(text string) error {
	if strings.TrimSpace(text) == "" {
		return nil
	}
	var file struct {
		Outputs   map[string]any
		Resources []struct {
			Module, Mode, Type, Name, Provider string
			Instances                          []map[string]any
		}
		Checks []struct {
			Address string `json:"config_addr"`
			Status  string
			Objects []struct {
				Address  string `json:"object_addr"`
				Status   string
				Messages []string `json:"failure_messages"`
			}
		} `json:"check_results"`
	}
	if err := json.Unmarshal([]byte(text), &file); err != nil {
		return fmt.Errorf("reading the state: %w", err)
	}
	for name, output := range file.Outputs {
		f.add("output "+name, output)
	}
	for _, checked := range file.Checks {
		f.add("check "+checked.Address, checked.Status)
		for _, object := range checked.Objects {
			f.add("check "+object.Address+" (instance)", fmt.Sprint(object.Status, object.Messages))
		}
	}
	for _, resource := range file.Resources {
		address := resource.Type + "." + resource.Name
		if resource.Mode == "data" {
			address = "data." + address
		}
		address = strings.TrimPrefix(resource.Module+"."+address, ".")
		for _, instance := range resource.Instances {
			instance["provider"] = resource.Provider
			f.addInstance(address, resource.Type, instance)
		}
	}
	return nil
}

func (f *facts) addInstance(address, resourceType string, instance map[string]any) {
	name := "state " + address
	if key, ok := instance["index_key"]; ok {
		name += fmt.Sprintf("[%#v]", key)
	}
	if _, ok := instance["deposed"]; ok {
		name += " (deposed)"
		delete(instance, "deposed") // the key is random
	}
	// Terraform writes these paths in no fixed order.
	paths, _ := instance["sensitive_attributes"].([]any)
	for _, path := range paths {
		f.add(name+" hides", fmt.Sprint(path))
	}
	delete(instance, "sensitive_attributes")

	attributes, _ := instance["attributes"].(map[string]any)
	dropGenerated(resourceType, attributes)
	f.add(name, instance)
}

// dropGenerated removes the attributes that vary in ways no mask can recognise.
func dropGenerated(resourceType string, attributes map[string]any) {
	if resourceType == "local_sensitive_file" {
		// These are digests of the content, which is a token and is compared under a mask.
		maps.DeleteFunc(attributes, func(key string, _ any) bool { return key == "id" || strings.HasPrefix(key, "content_") })
	}
	blocks, isList := attributes["metadata"].([]any)
	if !isList {
		blocks = []any{attributes["metadata"]}
	}
	for _, block := range blocks {
		metadata, _ := block.(map[string]any)
		for _, key := range []string{"resource_version", "first_deployed", "last_deployed"} {
			delete(metadata, key)
		}
	}
}
