package installer

import (
	"cmp"
	"fmt"
	"os"
	"strings"
)

const tfswitchConfig = ".tfswitch.toml"

// readTfswitch reads the version under key in a .tfswitch.toml. The file can
// also name a binary, a directory and a mirror, and none of those is looked at.
func readTfswitch(key string) reader {
	return func(text, path string) (*pin, error) {
		var settings map[string]any
		if err := decodeTOML(text, path, &settings); err != nil {
			return nil, err
		}
		product, _ := settings["product"].(string)
		if settings[key] == nil || settings[key] == "" || !switchesTerraform(product) {
			return nil, nil
		}
		source := whereIs(text, path, "", key)
		value, ok := settings[key].(string)
		if !ok {
			return nil, fmt.Errorf(`%s: %s must be in quotes, as in "1.13.5"`, source, key)
		}
		return parsePin(value, source)
	}
}

// tfswitchVariable reads a variable whose name many pipelines also use for ends
// of their own. It counts only if it holds a whole version, as tfswitch demands.
func tfswitchVariable(name string) func() (*pin, error) {
	return variable(name, func(text, source string) (*pin, error) {
		if parseVersion(text) == nil || !switchesTerraform("") {
			return nil, nil
		}
		return parsePin(text, source)
	})
}

// switchesTerraform is false if tfswitch's versions are OpenTofu's.
func switchesTerraform(product string) bool {
	return strings.EqualFold(cmp.Or(os.Getenv("TF_PRODUCT"), product, "terraform"), "terraform")
}
