package planfile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"
	ctymsgpack "github.com/zclconf/go-cty/cty/msgpack"
	"google.golang.org/protobuf/encoding/protowire"

	"tfmend/internal/addr"
	"tfmend/internal/tfplan"
)

// The fields of the plan, the same from Terraform 1.0 to 1.15 and in OpenTofu.
const (
	formatField    = 1
	variablesField = 2
	changesField   = 3
	outputsField   = 4
	targetField    = 5
	excludeField   = 6 // OpenTofu's
	backendField   = 13
	versionField   = 14
	modeField      = 17
	erroredField   = 20
	functionsField = 22
	applyableField = 25

	knownFormat = 3
)

// Plan is the decoded member "tfplan" of a plan file, which can be edited.
type Plan struct {
	Changes []Change

	rest message
}

// decodePlan fails for a plan that holds anything that an edited copy might get wrong:
// another format, deferred changes, actions, a state store, or a new field.
func decodePlan(m message) (*Plan, error) {
	if format := m.last(formatField).integer; format != knownFormat {
		return nil, fmt.Errorf("it has format %d, and tfmend knows how to carry over only format %d",
			format, knownFormat)
	}
	// The unnamed ones are copied as they are: relevant attributes (15), forced
	// replacements (16), drift (18), checks (19), the time (21), completeness (26) and apply-time variables (28).
	err := m.checkKnown("the plan", formatField, variablesField, changesField, outputsField, targetField, backendField,
		versionField, modeField, erroredField, functionsField, applyableField, excludeField, 15, 16, 18, 19, 21, 26, 28)
	if err != nil {
		return nil, fmt.Errorf("%w; it may invoke actions or defer changes", err)
	}
	p := &Plan{rest: m.without(changesField)}
	for _, raw := range m.all(changesField) {
		c, err := parseChange(raw)
		if err != nil {
			return nil, err
		}
		p.Changes = append(p.Changes, c)
	}
	return p, nil
}

// Approved returns the changes that the plan makes to managed objects.
func (p *Plan) Approved() (changes []tfplan.Change) {
	for _, c := range p.Changes {
		if addr.Managed(c.Address) {
			changes = append(changes, c.Plain())
		}
	}
	return changes
}

// Find returns the entry of the current object at an address, or an empty one. The plan may be nil.
func (p *Plan) Find(address string) Change {
	for _, c := range cmp.Or(p, &Plan{}).Changes {
		if c.Address == address && c.Deposed == "" {
			return c
		}
	}
	return Change{}
}

// Without returns the encoding of the plan, less its changes and these other fields.
func (p *Plan) Without(fields ...protowire.Number) []byte { return p.rest.without(fields...).bytes() }

// Destroys reports whether the plan was made with -destroy.
func (p *Plan) Destroys() bool { return p.rest.last(modeField).integer == 1 }

// Scope returns the addresses that the plan was given with -target and -exclude.
func (p *Plan) Scope() (targets, excludes []string) {
	for _, address := range p.rest.all(targetField) {
		targets = append(targets, string(address))
	}
	for _, address := range p.rest.all(excludeField) {
		excludes = append(excludes, string(address))
	}
	return targets, excludes
}

// dropPairs removes those of the [message.pairs] of a field for which drop is true.
func (p *Plan) dropPairs(number protowire.Number, drop func(key string, value []byte) bool) {
	p.rest = slices.DeleteFunc(slices.Clone(p.rest), func(f field) bool {
		m, err := parseMessage(f.content)
		return f.number == number && err == nil && drop(m.text(1), m.last(2).content)
	})
}

// SetVariable gives another value, as JSON, to a variable that the plan stores.
func (p *Plan) SetVariable(name string, text json.RawMessage) error {
	if _, stored := p.rest.pairs(variablesField)[name]; !stored {
		return nil
	}
	var value ctyjson.SimpleJSONValue
	if err := value.UnmarshalJSON(text); err != nil {
		return err
	}
	packed, err := ctymsgpack.Marshal(value.Value, cty.DynamicPseudoType)
	if err != nil {
		return err
	}
	p.dropPairs(variablesField, func(key string, _ []byte) bool { return key == name })
	variable := message{}.with(1, []byte(name)).with(2, wrapValue(packed))
	p.rest = append(p.rest, message{}.with(variablesField, variable.bytes())...)
	return nil
}

// FunctionResults returns what calls such as file() gave while planning, as hashes
// by a hash of the call. Terraform refuses an apply in which a call gives another.
// OpenTofu keeps names in the same field, and they yield nothing here that can differ.
func (p *Plan) FunctionResults() map[string][]byte { return p.rest.pairs(functionsField) }

// ForgetFunctionResults lets these calls give any result.
func (p *Plan) ForgetFunctionResults(keys []string) {
	p.dropPairs(functionsField, func(key string, _ []byte) bool { return slices.Contains(keys, key) })
}

// ForgetOutputs makes Terraform work out each output when it applies, and not take the planned value.
func (p *Plan) ForgetOutputs() {
	p.dropPairs(outputsField, func(_ string, change []byte) bool {
		m, err := parseMessage(change)
		return err == nil && Action(m.last(actionField).integer) != Delete
	})
}

// TakeBackend gives the plan the backend of another, and so that one's credentials for it.
func (p *Plan) TakeBackend(from *Plan) {
	p.rest = p.rest.with(backendField, from.rest.all(backendField)...)
}

func (p *Plan) write(w io.Writer) error {
	// A plan that had nothing to do is marked as not applyable, and its edited copy may have.
	_, err := w.Write(p.rest.withInteger(applyableField, 1).bytes())
	for _, c := range p.Changes {
		if err == nil {
			_, err = w.Write(message{}.with(changesField, c.raw)[0].raw)
		}
	}
	return err
}
