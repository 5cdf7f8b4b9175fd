package wrapper

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"tfmend/wrapper/internal/cmdline"
)

// replayedVariables returns flags that give a new plan the saved plan's
// variables. They go in a file, last, so that they outrank whatever this
// machine's environment and tfvars files hold.
func (m *resumption) replayedVariables() (cmdline.Flags, error) {
	ephemeral, err := m.saved.Ephemeral()
	if err != nil {
		return nil, err
	}
	values := maps.Clone(m.Approved.Variables)
	// What the plan shows for an ephemeral variable is its default. Its value
	// can come only from the apply's own arguments and environment.
	for _, name := range ephemeral {
		delete(values, name)
	}
	given := m.cmd.Flags.Only("var", "var-file")
	for key, text := range m.renewed {
		name, isVariable := strings.CutPrefix(key, "TF_VAR_")
		if _, stored := values[name]; isVariable && (stored || len(given) > 0 && slices.Contains(ephemeral, name)) {
			if values[name], err = renewedValue(text, m.Approved.Variables[name]); err != nil {
				return nil, fmt.Errorf("the renewed %s is not a value of that variable's type", key)
			}
		}
	}
	data, err := json.Marshal(values)
	if err != nil {
		return nil, err
	}
	path, err := m.scratchFile("replayed.tfvars.json", data)
	return given.With("var-file", path), err
}

// renewedValue reads text as Terraform reads a TF_VAR_: as HCL if the variable
// is a collection, which its old value tells, and otherwise as it is.
func renewedValue(text string, old json.RawMessage) (json.RawMessage, error) {
	if len(old) == 0 || old[0] != '{' && old[0] != '[' {
		return json.Marshal(text)
	}
	expr, diags := hclsyntax.ParseExpression([]byte(text), "", hcl.InitialPos)
	if diags.HasErrors() {
		return nil, diags
	}
	value, diags := expr.Value(nil)
	if diags.HasErrors() {
		return nil, diags
	}
	return ctyjson.SimpleJSONValue{Value: value}.MarshalJSON()
}
