package rules

import (
	"encoding/json"
	"errors"
	"io"

	tfjson "github.com/hashicorp/terraform-json"
)

// Action is what a plan does to one object.
type Action string

// The actions. Keep is that of an object that is at most moved or imported.
const (
	Keep    Action = "keep"
	Create  Action = "create"
	Update  Action = "update"
	Replace Action = "replace"
	Delete  Action = "delete"
	Forget  Action = "forget"
)

// Change is what a plan says of one managed object.
type Change struct {
	Address string
	Action  Action
	// Deposed is the key of an object that a replacement has set aside.
	Deposed string
	// MovedFrom is the object's address in the state, if that is another.
	MovedFrom string
	Import    bool

	typ, provider string
	values        *tfjson.Change // nil if the plan was read from Terraform's output
}

// Plan is a set of changes. Reads of data sources are left out.
type Plan struct {
	Changes []Change
	// Outputs names the root outputs that the plan changes.
	Outputs []string
	// Variables holds each root variable's value. For an ephemeral variable
	// Terraform reports the default, not the value.
	Variables map[string]json.RawMessage

	exact   bool // it has values, and an entry for unchanged objects too
	opaque  bool // it does something that tfmend cannot follow
	drifted map[string]bool
	held    map[objectKey]bool // the objects in the state that it starts from
}

// Opaque reports whether the plan does something that is not among its Changes.
func (p *Plan) Opaque() bool { return p.opaque }

type objectKey struct{ address, deposed string }

// stateModule is a module of a plan's prior state, without its values.
type stateModule struct {
	Resources []struct {
		Address string `json:"address"`
		Deposed string `json:"deposed_key"`
	} `json:"resources"`
	Children []stateModule `json:"child_modules"`
}

func (m stateModule) list(into map[objectKey]bool) {
	for _, r := range m.Resources {
		into[objectKey{r.Address, r.Deposed}] = true
	}
	for _, child := range m.Children {
		child.list(into)
	}
}

// ParsePlan reads what `terraform show -json` prints for a plan file.
func ParsePlan(r io.Reader) (*Plan, error) {
	// tfjson.Plan would also decode the values of two states and the
	// configuration, which are most of the text.
	var doc struct {
		FormatVersion string `json:"format_version"`
		Variables     map[string]struct {
			Value json.RawMessage `json:"value"`
		} `json:"variables"`
		Changes []tfjson.ResourceChange `json:"resource_changes"`
		Drift   []struct {
			Address string `json:"address"`
		} `json:"resource_drift"`
		Outputs map[string]struct {
			Actions tfjson.Actions `json:"actions"`
		} `json:"output_changes"`
		Prior struct {
			Values struct {
				Root stateModule `json:"root_module"`
			} `json:"values"`
		} `json:"prior_state"`
		Invocations []struct{} `json:"action_invocations"`
		Deferred    []struct{} `json:"deferred_changes"`
	}
	if err := decode(r, &doc); err != nil {
		return nil, err
	}
	if len(doc.FormatVersion) < 2 || doc.FormatVersion[1] != '.' || doc.FormatVersion[0] > '1' {
		return nil, errors.New("its format version is not one that tfmend knows")
	}
	p := &Plan{
		Variables: map[string]json.RawMessage{},
		exact:     true,
		opaque:    len(doc.Invocations)+len(doc.Deferred) > 0,
		drifted:   map[string]bool{},
		held:      map[objectKey]bool{},
	}
	doc.Prior.Values.Root.list(p.held)
	for name, v := range doc.Variables {
		p.Variables[name] = v.Value
	}
	for _, d := range doc.Drift {
		p.drifted[d.Address] = true
	}
	for name, o := range doc.Outputs {
		if !o.Actions.NoOp() {
			p.Outputs = append(p.Outputs, name)
		}
	}
	for _, rc := range doc.Changes {
		if rc.Mode != tfjson.ManagedResourceMode || rc.Change == nil {
			continue
		}
		action, known := actionOf(rc.Change.Actions)
		p.opaque = p.opaque || !known
		p.Changes = append(p.Changes, Change{
			Address: rc.Address, Action: action, Deposed: rc.DeposedKey,
			MovedFrom: rc.PreviousAddress, Import: rc.Change.Importing != nil,
			typ: rc.Type, provider: rc.ProviderName, values: rc.Change,
		})
	}
	return p, nil
}

func actionOf(a tfjson.Actions) (action Action, known bool) {
	switch {
	case a.NoOp():
		return Keep, true
	case a.Create():
		return Create, true
	case a.Update():
		return Update, true
	case a.Replace():
		return Replace, true
	case a.Delete():
		return Delete, true
	case a.Forget():
		return Forget, true
	default:
		return Keep, false
	}
}

// decode keeps numbers as text, since a float would round large ones.
func decode(r io.Reader, into any) error {
	d := json.NewDecoder(r)
	d.UseNumber()
	return d.Decode(into)
}
