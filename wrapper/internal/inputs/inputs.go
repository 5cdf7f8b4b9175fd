// Package inputs holds the configuration and the variables that a command was approved with.
//
// tfmend runs Terraform again during an apply: to refresh what was cut off, to apply the rest, or to
// get a new token. By then the files may have been edited, and the refresh command may have set
// any variable. Only credentials may differ. [Freeze] notes the inputs as the command starts,
// [Frozen.Renew] checks them and takes in the new credentials, and [Approved] makes the calls.
package inputs

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"tfmend/internal/words"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/credentials"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/tfcli"
	"tfmend/wrapper/internal/trace"
)

// Frozen is what the inputs of an apply, a destroy or a refresh were when it started.
// It is empty for any other command.
type Frozen struct {
	// Started is when that was.
	Started time.Time

	tf        tfcli.Client
	savedPlan func() (*planfile.File, error)
	// sources is nil if a saved plan holds the configuration.
	sources config.Sources
	// varFiles holds the text of the variable files, by path.
	varFiles map[string][]byte
}

// Freeze notes the inputs of a command. savedPlan returns the plan that it names, or nil.
func Freeze(tf *tfcli.Client, cmd config.Command, savedPlan func() (*planfile.File, error)) Frozen {
	if !cmd.Applies() && cmd.Name != "refresh" {
		return Frozen{}
	}
	f := Frozen{Started: time.Now(), tf: *tf, savedPlan: savedPlan, varFiles: readVarFiles(tf)}
	if cmd.PlanFile() == "" {
		f.sources, _ = tf.Dir.Sources() // Terraform reports a damaged list of modules
	}
	return f
}

// Env returns the environment that the command started with.
func (f Frozen) Env() config.Env { return f.tf.Env }

// Check fails if anything but credentials has changed since the command started.
func (f Frozen) Check() error {
	if f.varFiles == nil {
		return nil
	}
	_, err := f.check(nil)
	return err
}

// Config returns the configuration that the command runs: that of the plan, if
// there is one. It fails if the providers are not locked as they were for that plan.
func (f Frozen) Config(plan *planfile.File) (*trace.Config, error) {
	if plan == nil {
		return trace.Load(f.sources)
	}
	sources, err := plan.Sources()
	if err = cmp.Or(err, checkLocks(f.tf.Dir.Providers(), plan)); err != nil {
		return nil, err
	}
	return trace.Load(sources)
}

// Renew checks the inputs, and takes in new credentials. plan is the plan file that is being applied, or nil.
// env is the environment after the refresh command, and printed is all that the command has set.
func (f Frozen) Renew(plan *planfile.File, env, printed config.Env) (*Approved, error) {
	in, err := f.check(plan)
	if err != nil {
		return nil, err
	}
	if plan != nil {
		if in.planned, err = plan.Variables(); err != nil {
			return nil, fmt.Errorf("cannot read the plan file: %w", err)
		}
	}
	// Terraform prints both values if the environment disagrees with a plan.
	for name := range in.Renewed {
		env = env.Without("TF_VAR_" + name + "=")
	}
	variables := trace.Variables(in.Config)
	for key, text := range printed.Only("TF_VAR_").Map() {
		name := strings.TrimPrefix(key, "TF_VAR_")
		declared, isDeclared := variables[name]
		switch unchanged := text == f.tf.Env.Get(key); {
		case !isDeclared, unchanged && (plan == nil || declared.Ephemeral):
		case in.isCredential(name):
			if in.Renewed[name], err = readVariable(text, declared); err != nil {
				return nil, fmt.Errorf("the renewed %s is not a value of that variable's type", key)
			}
			env = env.With(key + "=" + text)
		case !unchanged:
			env, in.Ignored = env.Without(key+"=").With(f.tf.Env.Only(key+"=")...), append(in.Ignored, key)
		}
	}
	maps.DeleteFunc(in.Renewed, func(name string, value json.RawMessage) bool {
		return bytes.Equal(value, in.planned[name])
	})
	in.tf.Env, in.planEnv = env, env
	if saved, _ := f.savedPlan(); saved != nil {
		in.planEnv = Coder{Dir: f.tf.Dir}.asPlanned(env, saved, printed)
	}
	return in, nil
}

func readVarFiles(tf *tfcli.Client) map[string][]byte {
	paths := tf.Dir.VarFiles()
	for _, flag := range tf.Variables.Only("var-file") {
		if !tf.Pipes.Holds(flag.Value) {
			paths = append(paths, tf.Dir.Path(flag.Value))
		}
	}
	files := map[string][]byte{}
	for _, path := range paths {
		// Reading a pipe would take its content from Terraform.
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && !tfcli.ReadsOnce(path) {
			files[path], _ = os.ReadFile(path) // Terraform reports an unreadable one
		}
	}
	return files
}

// check fails if anything but credentials has changed since the apply started, or
// since the plan, which may be nil, was made. It notes the credentials that have changed in variable files.
func (f Frozen) check(plan *planfile.File) (in *Approved, err error) {
	tf := &f.tf
	in = &Approved{tf: f.tf}
	now, err := tf.Dir.Sources()
	if err != nil {
		return nil, fmt.Errorf("cannot read the configuration: %w", err)
	}
	if err := f.checkConfiguration(now, tf.Dir.Providers(), plan); err != nil {
		return nil, fmt.Errorf("%w, so nothing more was applied; plan again and review", err)
	}
	if in.Config, err = trace.Load(now); err != nil {
		return nil, fmt.Errorf("cannot read the configuration: %w", err)
	}
	in.Renewed = map[string]json.RawMessage{}
	files := readVarFiles(tf)
	for _, path := range words.Distinct(slices.AppendSeq(slices.Collect(maps.Keys(files)), maps.Keys(f.varFiles))) {
		if bytes.Equal(f.varFiles[path], files[path]) {
			continue
		}
		was, is := readValues(path, f.varFiles[path]), readValues(path, files[path])
		for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(is)) {
			switch {
			case bytes.Equal(was[name], is[name]):
			case is[name] != nil && in.isCredential(name):
				in.Renewed[name] = is[name]
			case plan == nil: // a plan holds its own values
				return nil, fmt.Errorf("the var file %s has changed in more than its credentials "+
					"since the command started, so nothing more was applied; plan again and review", path)
			}
		}
	}
	return in, nil
}

func (f Frozen) checkConfiguration(now config.Sources, locked map[string]string, plan *planfile.File) error {
	if plan == nil {
		if changed := f.sources.Changed(now, sameButForCredentials); len(changed) > 0 {
			return fmt.Errorf("the configuration file %s has changed since the command started",
				words.List(words.Distinct(changed)))
		}
		return nil
	}
	planned, err := plan.Sources()
	if err != nil {
		return fmt.Errorf("the configuration in the plan file cannot be read: %w", err)
	}
	if changed := planned.Changed(now, func(string, []byte, []byte) bool { return false }); len(changed) > 0 {
		return fmt.Errorf("the configuration file %s is not as it was in the plan", words.List(words.Distinct(changed)))
	}
	return checkLocks(locked, plan)
}

func checkLocks(locked map[string]string, plan *planfile.File) error {
	wasLocked, err := plan.Providers()
	if err != nil {
		return fmt.Errorf("the provider locks in the plan file cannot be read: %w", err)
	}
	for _, source := range slices.AppendSeq(slices.Sorted(maps.Keys(wasLocked)), maps.Keys(locked)) {
		if wasLocked[source] != locked[source] {
			return fmt.Errorf("provider %s was locked at %q and is now at %q",
				source, wasLocked[source], locked[source])
		}
	}
	return nil
}

// readValues returns the values in a variable file as JSON. A file that Terraform would reject has none.
func readValues(path string, text []byte) map[string]json.RawMessage {
	values := map[string]json.RawMessage{}
	if body, err := config.ParseHCL(path, text); err == nil {
		attrs, _ := body.JustAttributes()
		for name, attr := range attrs {
			values[name], _ = constant(attr.Expr) // any other expression has no value
		}
	}
	return values
}

// sameButForCredentials allows for a generated file, such as Terragrunt's, that
// has the credentials of a provider or a backend written into it.
func sameButForCredentials(name string, was, is []byte) bool {
	return !strings.HasSuffix(name, ".json") && bytes.Equal(withoutCredentials(was), withoutCredentials(is))
}

func withoutCredentials(text []byte) []byte {
	file, diags := hclsyntax.ParseConfig(text, "", hcl.InitialPos)
	if diags.HasErrors() {
		return text
	}
	// Their bytes are zeroed and then dropped, since a new token may have another length.
	text = bytes.Clone(text)
	for _, block := range file.Body.(*hclsyntax.Body).Blocks {
		if block.Type != "provider" && block.Type != "terraform" {
			continue
		}
		_ = hclsyntax.VisitAll(block, func(node hclsyntax.Node) hcl.Diagnostics {
			if attr, ok := node.(*hclsyntax.Attribute); ok && credentials.Named(attr.Name) {
				clear(attr.Expr.Range().SliceBytes(text))
			} else if object, ok := node.(*hclsyntax.ObjectConsExpr); ok {
				for _, item := range object.Items {
					if credentials.Named(hcl.ExprAsKeyword(item.KeyExpr)) {
						clear(item.ValueExpr.Range().SliceBytes(text))
					}
				}
			}
			return nil
		})
	}
	return bytes.ReplaceAll(text, []byte{0}, nil)
}
