package resume

import (
	"bytes"
	"reflect"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"tfmend/internal/tfstate"
	"tfmend/wrapper/internal/credentials"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/trace"
)

// This file gives the remainder its new credentials, and nothing else that has changed since the plan.

// credentialReads returns what the providers' credential arguments read.
func (r *run) credentialReads() trace.Reads {
	return r.inputs.Config.ProviderReads(func(path ...string) bool {
		// A program that signs in may be given its token as an argument.
		return credentials.Named(path...) || slices.Contains(path, "exec") && path[len(path)-1] == "args"
	}, r.inputs.Config.Providers()...)
}

// renewData copies into base the attributes of data sources that credential arguments
// read, and returns those that changed. The rest of each keeps what the plan read.
func (r *run) renewData(base, seen *tfstate.State) (renewed []dataAttribute) {
	for _, a := range attributesOf(base, r.credentialReads().Data) {
		if a.differsIn(seen) {
			now := seen.Find(a.source.Address())
			a.source.SetAttribute(a.locate(a.source), now.Attribute(a.locate(now)).Raw)
			renewed = append(renewed, a)
		}
	}
	return renewed
}

// renewPlan gives the saved plan its renewed variables and backend credentials, and lets
// the files that hold credentials change. It returns those files, if any has changed.
func (r *run) renewPlan(refresh *planfile.Plan) ([]trace.File, error) {
	for name, value := range r.inputs.Renewed {
		if err := r.saved.SetVariable(name, value); err != nil {
			return nil, r.stop(nil, "cannot renew the variable %s in the plan", name)
		}
	}
	r.saved.TakeBackend(refresh)

	// A plan keeps only a hash of each call of file(), so the calls can be counted but not told apart.
	var changed []string
	planned := r.saved.FunctionResults()
	for call, result := range refresh.FunctionResults() {
		if was, recorded := planned[call]; recorded && !bytes.Equal(was, result) {
			changed = append(changed, call)
		}
	}
	if len(changed) == 0 {
		return nil, nil
	}
	files, paths := r.credentialReads().Files, map[string]bool{}
	for _, file := range files {
		paths[file.Path] = true
	}
	if len(changed) > len(paths) {
		return nil, r.stop(nil, "a file that holds no credential has changed since the plan")
	}
	r.saved.ForgetFunctionResults(changed)
	return files, nil
}

// dataAttribute is one attribute of a data source in a state, or with no path all of them.
type dataAttribute struct {
	source *tfstate.Object
	path   []string
}

func (a dataAttribute) String() string {
	return strings.Join(append([]string{a.source.Address()}, a.path...), ".")
}

// attributesOf returns the attributes of a state's data sources that these reads lead to.
func attributesOf(s *tfstate.State, reads []trace.DataRead) (attributes []dataAttribute) {
	for _, source := range s.DataSources() {
		for _, read := range reads {
			if read.Of.Has(source.Address()) {
				attributes = append(attributes, dataAttribute{source, read.Path})
			}
		}
	}
	return attributes
}

// locate returns the attribute's gjson path in one copy of its data source.
func (a dataAttribute) locate(source *tfstate.Object) string {
	var steps []string
	value := source.Attribute("")
	for _, step := range a.path {
		if isWrapped(value) {
			value, steps = value.Get("value"), append(steps, "value")
		}
		value, steps = value.Get(gjson.Escape(step)), append(steps, gjson.Escape(step))
	}
	return strings.Join(steps, ".")
}

// isWrapped reports whether v is how a state holds a value of dynamic type.
func isWrapped(v gjson.Result) bool {
	return v.IsObject() && v.Get("type").Exists() && v.Get("value").Exists() && len(v.Map()) == 2
}

func (a dataAttribute) valueIn(source *tfstate.Object) gjson.Result {
	value := source.Attribute(a.locate(source))
	if isWrapped(value) {
		return value.Get("value")
	}
	return value
}

// differsIn reports whether a later state has another value for the attribute.
func (a dataAttribute) differsIn(later *tfstate.State) bool {
	was, is := a.valueIn(a.source), a.valueIn(later.Find(a.source.Address()))
	return is.Exists() && was.Raw != is.Raw && !reflect.DeepEqual(was.Value(), is.Value())
}
