package resume

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"tfmend/internal/tfstate"
	"tfmend/wrapper/internal/credentials"
	"tfmend/wrapper/internal/inputs"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/trace"
)

// This file gives the remainder its new credentials, and nothing else that has changed since the plan.

// credentialReads returns what the providers' credential arguments read.
func credentialReads(conf *trace.Config) trace.Reads {
	return trace.ProviderReads(conf, func(path ...string) bool {
		// A program that signs in may be given its token as an argument.
		return credentials.Named(path...) || slices.Contains(path, "exec") && path[len(path)-1] == "args"
	}, conf.Providers()...)
}

// renewal holds the credentials that have a new value.
type renewal struct {
	variables map[string]json.RawMessage
	data      []dataAttribute
	files     []trace.File
}

// among names the renewed values among what is read.
func (n renewal) among(reads trace.Reads) (names []string) {
	for _, name := range reads.Variables {
		if _, renewed := n.variables[name]; renewed {
			names = append(names, "var."+name)
		}
	}
	for _, a := range n.data {
		if a.overlaps(reads) {
			names = append(names, a.String())
		}
	}
	for _, file := range n.files {
		if slices.ContainsFunc(reads.Files, func(read trace.File) bool { return read.Path == file.Path }) {
			names = append(names, "a file")
		}
	}
	return names
}

// renewData copies into base the attributes of data sources that credential arguments
// read, and returns those that changed. The rest of each keeps what the plan read.
func renewData(conf *trace.Config, base, seen *tfstate.State) (renewed []dataAttribute) {
	for _, a := range attributesOf(base, credentialReads(conf).Data) {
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
func renewPlan(saved, refresh *planfile.Plan, in *inputs.Approved) ([]trace.File, error) {
	for name, value := range in.Renewed {
		if err := saved.SetVariable(name, value); err != nil {
			return nil, stop(nil, "cannot renew the variable %s in the plan", name)
		}
	}
	saved.TakeBackend(refresh)

	// A plan keeps only a hash of each call of file(), so the calls can be counted but not told apart.
	var changed []string
	planned := saved.FunctionResults()
	for call, result := range refresh.FunctionResults() {
		if was, recorded := planned[call]; recorded && !bytes.Equal(was, result) {
			changed = append(changed, call)
		}
	}
	if len(changed) == 0 {
		return nil, nil
	}
	files, paths := credentialReads(in.Config).Files, map[string]bool{}
	for _, file := range files {
		paths[file.Path] = true
	}
	if len(changed) > len(paths) {
		return nil, stop(nil, "a file that holds no credential has changed since the plan")
	}
	saved.ForgetFunctionResults(changed)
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

// overlaps reports whether any part of the attribute is among what is read.
func (a dataAttribute) overlaps(reads trace.Reads) bool {
	return slices.ContainsFunc(reads.Data, func(read trace.DataRead) bool {
		return read.Of.Has(a.source.Address()) && trace.Overlaps(read.Path, a.path)
	})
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
