// Package tfplan describes what an apply set out to do, and how far it got.
//
// A [Plan] is a list of changes, each an action on one resource instance. It may come from a plan file,
// from `terraform show -json`, or from what an apply printed. [Progress] holds the steps that the
// apply then reported. It does no I/O.
package tfplan

import (
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"strconv"

	tfjson "github.com/hashicorp/terraform-json"
)

// Action is what a plan does to one object.
type Action string

// The actions. NoOp is that of an object that is at most moved or imported.
const (
	NoOp    Action = "keep"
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

	values *tfjson.Change // nil if the plan was read from Terraform's output
}

// Plan is a set of changes. Reads of data sources are left out.
type Plan struct {
	Changes []Change

	opaque bool // it does something that tfmend cannot follow
}

// Opaque reports whether the plan does something that is not among its Changes.
func (p *Plan) Opaque() bool { return p.opaque }

// Parse reads what `terraform show -json` prints for a plan file.
func Parse(r io.Reader) (*Plan, error) {
	// tfjson.Plan would also decode the values of two states and the
	// configuration, which are most of the text.
	var doc struct {
		FormatVersion string                  `json:"format_version"`
		Changes       []tfjson.ResourceChange `json:"resource_changes"`
		Invocations   []struct{}              `json:"action_invocations"`
		Deferred      []struct{}              `json:"deferred_changes"`
	}
	d := json.NewDecoder(r)
	d.UseNumber() // a float would round large numbers
	if err := d.Decode(&doc); err != nil {
		return nil, err
	}
	if len(doc.FormatVersion) < 2 || doc.FormatVersion[1] != '.' || doc.FormatVersion[0] > '1' {
		return nil, errors.New("its format version is not one that tfmend knows")
	}
	p := &Plan{opaque: len(doc.Invocations)+len(doc.Deferred) > 0}
	for _, rc := range doc.Changes {
		if rc.Mode != tfjson.ManagedResourceMode || rc.Change == nil {
			continue
		}
		action, known := actionOf(rc.Change.Actions)
		p.opaque = p.opaque || !known
		p.Changes = append(p.Changes, Change{
			Address: rc.Address, Action: action, Deposed: rc.DeposedKey,
			MovedFrom: rc.PreviousAddress, Import: rc.Change.Importing != nil,
			values: rc.Change,
		})
	}
	return p, nil
}

func actionOf(a tfjson.Actions) (action Action, known bool) {
	switch {
	case a.NoOp():
		return NoOp, true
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
		return NoOp, false
	}
}

// Triggers reports whether the change sets off a replace_triggered_by that names
// its object, or the attribute at this path in it.
func (c Change) Triggers(path []string) bool {
	if c.Action != Update && c.Action != Replace {
		return false
	}
	if len(path) == 0 || c.values == nil {
		return true
	}
	before, after, unknown := c.values.Before, c.values.After, c.values.AfterUnknown
	for _, step := range path {
		if unknown == true {
			break
		}
		before, after, unknown = element(before, step), element(after, step), element(unknown, step)
	}
	return unknown == true || !reflect.DeepEqual(before, after)
}

// Planned returns what is known of an attribute's new value, as JSON.
func (c Change) Planned(attribute string) string {
	if c.values == nil {
		return ""
	}
	text, _ := json.Marshal(element(c.values.After, attribute)) // it was decoded from JSON
	return string(text)
}

func element(value any, key string) any {
	switch value := value.(type) {
	case map[string]any:
		return value[key]
	case []any:
		if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(value) {
			return value[i]
		}
	}
	return nil
}
