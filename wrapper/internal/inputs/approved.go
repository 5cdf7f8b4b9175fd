package inputs

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/credentials"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/tfcli"
	"tfmend/wrapper/internal/trace"
)

// Approved is the checked configuration of a command, and its variables with the credentials renewed.
type Approved struct {
	Config *trace.Config
	// Renewed holds the root variables that are credentials and have a new value, as JSON.
	Renewed map[string]json.RawMessage
	// Ignored are the other TF_VAR_ variables that the refresh command set. They keep their approved values.
	Ignored []string

	// tf has the renewed environment.
	tf tfcli.Client
	// planned holds the variables of the saved plan. Without one, the user's flags and environment give them.
	planned map[string]json.RawMessage
	// planEnv is tf's environment with what only a plan is given.
	planEnv config.Env
}

// isCredential reports whether a root variable holds a credential.
func (in *Approved) isCredential(variable string) bool {
	return credentials.Named(variable) ||
		slices.Contains(trace.ProviderReads(in.Config, credentials.Named, in.Config.Providers()...).Variables, variable)
}

// PlanCall makes the call, for [tfcli.Client.Plan], that saves a plan in out. It has these flags,
// the approved variables and the renewed ones, and nothing from TF_CLI_ARGS.
func (in *Approved) PlanCall(scratch Files, flags config.Flags, out string) (tfcli.Call, error) {
	variables, err := in.forPlanning(scratch)
	tf := in.tf
	tf.Env = in.planEnv
	return tf.PlanCall(slices.Concat(flags, variables), out), err
}

// ApplyCall makes the call that applies the plan file at path, with those of the user's flags that it takes.
// plan is that file, or nil if it cannot be read.
func (in *Approved) ApplyCall(scratch Files, given config.Flags, path string, plan *planfile.File) (tfcli.Call, error) {
	var planned map[string]json.RawMessage
	if plan != nil {
		planned, _ = plan.Variables() // Terraform reports a damaged one
	}
	variables, err := in.forApplying(scratch)
	call := in.tf.Compose("apply", slices.Concat(given.OfApplyingAPlan(), variables), path)
	// A TF_VAR_ that something outranked when the plan was made is left out. The apply would
	// print both values, and either may be a secret.
	declared := trace.Variables(in.Config)
	for key, text := range call.Env.Only("TF_VAR_").Map() {
		name := strings.TrimPrefix(key, "TF_VAR_")
		value, _ := readVariable(text, declared[name]) // one that cannot be read differs
		if stored, found := planned[name]; found && !bytes.Equal(stored, value) {
			call.Env = call.Env.Without(key + "=")
		}
	}
	return call, err
}

// AsGiven returns the inputs of a command in which nothing has been renewed.
func AsGiven(tf *tfcli.Client, conf *trace.Config) *Approved {
	return &Approved{Config: conf, tf: *tf, planEnv: tf.Env}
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
	return constant(expr)
}

// constant returns the value of an expression as JSON.
func constant(expr hcl.Expression) (json.RawMessage, error) {
	value, diags := expr.Value(nil)
	if diags.HasErrors() {
		return nil, diags
	}
	return ctyjson.SimpleJSONValue{Value: value}.MarshalJSON()
}

// forPlanning returns the flags that give a plan these values. They go in a file,
// last, so that they outrank this machine's environment and variable files.
func (in *Approved) forPlanning(scratch Files) (config.Flags, error) {
	values := map[string]json.RawMessage{}
	for name, declared := range trace.Variables(in.Config) {
		// An ephemeral variable is in no plan, so it comes from the apply's own arguments and environment.
		switch stored, isStored := in.planned[name]; {
		case in.planned == nil || declared.Ephemeral:
		case isStored:
			values[name] = stored
		case declared.Default != cty.NilVal:
			// A constant always encodes.
			values[name], _ = ctyjson.SimpleJSONValue{Value: declared.Default}.MarshalJSON()
		}
	}
	maps.Copy(values, in.Renewed)
	return withValues(in.tf.Variables, values, scratch, "planned.tfvars.json")
}

// forApplying returns the variable flags for the apply of a remainder. Versions of
// Terraform that have no ephemeral variables refuse any beside a plan file.
func (in *Approved) forApplying(scratch Files) (config.Flags, error) {
	for _, declared := range trace.Variables(in.Config) {
		if declared.Ephemeral {
			return withValues(in.tf.Variables, in.Renewed, scratch, "renewed.tfvars.json")
		}
	}
	if given := in.tf.LoadVariables(); len(given) > 0 {
		return withValues(given, in.Renewed, scratch, "renewed.tfvars.json")
	}
	return nil, nil
}

func withValues(
	flags config.Flags, values map[string]json.RawMessage, scratch Files, name string,
) (config.Flags, error) {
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

// Files is where a call finds the values of variables.
type Files interface {
	// File returns a private path at which data can be read.
	File(name string, data []byte) (string, error)
}
