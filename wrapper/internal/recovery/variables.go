package recovery

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"tfmend/wrapper/internal/cmdline"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/tfcli"
	"tfmend/wrapper/internal/trace"
)

// variables are the values of the root variables for a resume, as JSON.
type variables struct {
	declared map[string]trace.Variable
	// approved are those of the saved plan. Without one, the user's flags and environment give them.
	approved map[string]json.RawMessage
	// renewed are the credentials that have another value than in the first attempt.
	renewed map[string]json.RawMessage
	// env is the environment with only those TF_VAR_ renewed.
	env cmdline.Env
	// ignored are the other variables that the refresh command set.
	ignored []string
}

// newVariables works out the variables for a resume. env holds what the refresh command printed,
// which is also in printed, and original is the environment before that. plan may be nil.
func newVariables(in inputs, plan *planfile.Plan, env, printed, original cmdline.Env) (v variables, err error) {
	v = variables{declared: in.config.Variables(), renewed: maps.Clone(in.renewed), env: env}
	if plan != nil {
		if v.approved, err = plan.Variables(); err != nil {
			return v, fmt.Errorf("cannot read the plan file: %w", err)
		}
	}
	// Terraform prints both values if the environment disagrees with a plan.
	for name := range v.renewed {
		v.env = v.env.Without("TF_VAR_" + name + "=")
	}
	for key, text := range printed.Only("TF_VAR_").Map() {
		name := strings.TrimPrefix(key, "TF_VAR_")
		declared, isDeclared := v.declared[name]
		switch unchanged := text == original.Get(key); {
		case !isDeclared, unchanged && (plan == nil || declared.Ephemeral):
		case in.isCredential(name):
			if v.renewed[name], err = readVariable(text, declared); err != nil {
				return v, fmt.Errorf("the renewed %s is not a value of that variable's type", key)
			}
			v.env = v.env.With(key + "=" + text)
		case !unchanged:
			v.env, v.ignored = v.env.Without(key+"=").With(original.Only(key+"=")...), append(v.ignored, key)
		}
	}
	maps.DeleteFunc(v.renewed, func(name string, value json.RawMessage) bool {
		return bytes.Equal(value, v.approved[name])
	})
	return v, nil
}

// agreeingWith returns env without each TF_VAR_ that something outranked when plan was
// made. The apply would print both values, and either may be a secret.
func (v variables) agreeingWith(plan *planfile.Plan, env cmdline.Env) cmdline.Env {
	stored, _ := plan.Variables() // Terraform reports a damaged one
	for key, text := range env.Only("TF_VAR_").Map() {
		name := strings.TrimPrefix(key, "TF_VAR_")
		given, _ := readVariable(text, v.declared[name]) // one that cannot be read differs
		if value, found := stored[name]; found && !bytes.Equal(value, given) {
			env = env.Without(key + "=")
		}
	}
	return env
}

// readVariable reads text as Terraform reads a TF_VAR_.
func readVariable(text string, declared trace.Variable) (json.RawMessage, error) {
	if !declared.Structured {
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

// forPlanning returns the flags that give a plan these values. They go in a file,
// last, so that they outrank this machine's environment and variable files.
func (v variables) forPlanning(given cmdline.Flags, scratch *state.Scratch) (cmdline.Flags, error) {
	values := map[string]json.RawMessage{}
	for name, declared := range v.declared {
		// An ephemeral variable is in no plan, so it comes from the apply's own arguments and environment.
		switch stored, isStored := v.approved[name]; {
		case v.approved == nil || declared.Ephemeral:
		case isStored:
			values[name] = stored
		case declared.Default != cty.NilVal:
			// A constant always encodes.
			values[name], _ = ctyjson.SimpleJSONValue{Value: declared.Default}.MarshalJSON()
		}
	}
	maps.Copy(values, v.renewed)
	return withValues(given, values, scratch, "planned.tfvars.json")
}

// forApplying returns the variable flags for the apply of a remainder. Versions of
// Terraform that have no ephemeral variables refuse any beside a plan file.
func (v variables) forApplying(tf *tfcli.Client, scratch *state.Scratch) (cmdline.Flags, error) {
	for _, declared := range v.declared {
		if declared.Ephemeral {
			return withValues(tf.Variables, v.renewed, scratch, "renewed.tfvars.json")
		}
	}
	if given := tf.LoadVariables(); len(given) > 0 {
		return withValues(given, v.renewed, scratch, "renewed.tfvars.json")
	}
	return nil, nil
}

func withValues(
	flags cmdline.Flags, values map[string]json.RawMessage, scratch *state.Scratch, name string,
) (cmdline.Flags, error) {
	if len(values) == 0 {
		return flags, nil
	}
	data, err := json.Marshal(values)
	if err != nil {
		return nil, err
	}
	path, err := scratch.File(name, data)
	return flags.With("var-file", path), err
}
