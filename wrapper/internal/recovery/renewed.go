package recovery

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"tfmend/internal/addr"
	"tfmend/internal/words"
	"tfmend/rules"
	"tfmend/wrapper/internal/credentials"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/trace"
)

// part is a part of a data source in a state.
type part struct {
	source *rules.Object
	path   []string
}

// partsOf returns the parts of a state's data sources that these reads lead to.
func partsOf(s *rules.State, reads []trace.DataRead) (parts []part) {
	for _, source := range s.DataSources() {
		for _, read := range reads {
			if read.Of.Has(source.Address()) {
				parts = append(parts, part{source, read.Path})
			}
		}
	}
	return parts
}

// locate returns the gjson path of a part in a data source's attributes. A state
// wraps a value of dynamic type as {"value": …, "type": …}.
func locate(attributes gjson.Result, path []string) string {
	var steps []string
	for _, step := range path {
		if isWrapped(attributes) {
			attributes, steps = attributes.Get("value"), append(steps, "value")
		}
		attributes, steps = attributes.Get(gjson.Escape(step)), append(steps, gjson.Escape(step))
	}
	return strings.Join(steps, ".")
}

func isWrapped(v gjson.Result) bool {
	return v.IsObject() && v.Get("type").Exists() && v.Get("value").Exists() && len(v.Map()) == 2
}

// plainPart returns the value at a path in attributes, without a wrapping.
func plainPart(attributes gjson.Result, path []string) gjson.Result {
	if len(path) > 0 {
		attributes = attributes.Get(locate(attributes, path))
	}
	if isWrapped(attributes) {
		return attributes.Get("value")
	}
	return attributes
}

func sameValue(a, b gjson.Result) bool {
	return a.Raw == b.Raw || reflect.DeepEqual(a.Value(), b.Value())
}

// differsIn reports whether the look read another value for the part.
func (p part) differsIn(seen *rules.State) bool {
	now := plainPart(seen.Find(p.source.Address()).Attribute(""), p.path)
	return now.Exists() && !sameValue(plainPart(p.source.Attribute(""), p.path), now)
}

func (s standing) credentialReads() trace.Reads {
	return s.config.ProviderReads(credentials.Named, s.config.Providers()...)
}

// placeParts returns what data sources say of the account, host or region of the providers with work left.
func (s standing) placeParts(base *rules.State) []part {
	atWork := s.providersAtWork()
	parts := partsOf(base, s.config.ProviderReads(credentials.NamesPlace, slices.Collect(maps.Keys(atWork))...).Data)
	for _, source := range base.DataSources() {
		if p, _, _ := addr.ParseProvider(source.Provider()); atWork[p] != "" {
			for _, attribute := range rules.TypeOf(source.Type()).Place {
				parts = append(parts, part{source, []string{attribute}})
			}
		}
	}
	return parts
}

// dataToRead returns the data sources behind the provider blocks.
func (s standing) dataToRead(base *rules.State) (addresses []string) {
	for _, p := range slices.Concat(partsOf(base, s.credentialReads().Data), s.placeParts(base)) {
		addresses = append(addresses, p.source.Address())
	}
	return addresses
}

// checkPlaceData fails if a data source now gives a provider another account, host or region.
func (s standing) checkPlaceData(base, seen *rules.State) error {
	tokens := partsOf(base, s.credentialReads().Data)
	for _, p := range s.placeParts(base) {
		// One text, such as a kubeconfig, may hold both the host and the token. The witnesses then decide.
		holdsToken := slices.ContainsFunc(tokens, func(t part) bool {
			return t.source == p.source && trace.Overlaps(t.path, p.path)
		})
		if !holdsToken && p.differsIn(seen) {
			return elsewhere("%s gives another %s than before",
				p.source.Address(), cmp.Or(strings.Join(p.path, "."), "result"))
		}
	}
	return nil
}

// renewData copies into base the parts of data sources that credential arguments
// read, and returns those that changed. The rest of each keeps what the plan read.
func (s standing) renewData(base, seen *rules.State) (renewed []part) {
	for _, p := range partsOf(base, s.credentialReads().Data) {
		if p.differsIn(seen) {
			now := seen.Find(p.source.Address())
			value := now.Attribute(locate(now.Attribute(""), p.path)).Raw
			p.source.SetAttribute(locate(p.source.Attribute(""), p.path), value)
			renewed = append(renewed, p)
		}
	}
	return renewed
}

// renewPlan gives the saved plan its renewed variables, files and backend credentials.
func (s standing) renewPlan(look *planfile.Plan) error {
	for name, value := range s.variables.Renewed {
		if err := s.saved.SetVariable(name, value); err != nil {
			return fmt.Errorf("cannot renew the variable %s in the plan", name)
		}
	}
	s.saved.TakeBackend(look)

	// A plan keeps only a hash of each call of file(), so the calls can be counted but not told apart.
	var changed []string
	planned := s.saved.FunctionResults()
	for call, result := range look.FunctionResults() {
		if was, recorded := planned[call]; recorded && !bytes.Equal(was, result) {
			changed = append(changed, call)
		}
	}
	if len(changed) == 0 {
		return nil
	}
	files := words.Distinct(s.credentialReads().Files)
	if len(changed) > len(files) {
		return fmt.Errorf("a file that the configuration reads has changed since the plan, " +
			"and it holds no credential; make a new plan")
	}
	s.saved.ForgetFunctionResults(changed)
	return s.checkOneValue(nil, files)
}
