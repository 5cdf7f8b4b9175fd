package planfile

import (
	"errors"
	"fmt"

	"github.com/vmihailenco/msgpack/v5"

	"tfmend/internal/addr"
	"tfmend/internal/tfplan"
)

// Action is what an entry of a plan does, numbered as in the file.
type Action uint64

// The actions.
const (
	NoOp             Action = 0
	Create           Action = 1
	Read             Action = 2
	Update           Action = 3
	Delete           Action = 5
	DeleteThenCreate Action = 6
	CreateThenDelete Action = 7
	Forget           Action = 8
)

// The fields of an entry for a resource instance, and of the change inside it.
const (
	deposedField  = 7
	providerField = 8
	changeField   = 9
	privateField  = 10
	forcedByField = 11 // the attributes that force a replacement
	reasonField   = 12
	addressField  = 13
	previousField = 14

	actionField          = 1
	valuesField          = 2
	sensitiveBeforeField = 3
	sensitiveAfterField  = 4
	importingField       = 5
	generatedField       = 6
	identityBeforeField  = 7
	identityAfterField   = 8
)

// Change is a plan's entry for one object. The methods that edit it return a new one.
type Change struct {
	Address, Deposed string
	// Provider is the address of the provider configuration.
	Provider string
	Action   Action

	raw          []byte
	entry, inner message
}

func parseChange(raw []byte) (c Change, err error) {
	c.raw = raw
	if c.entry, err = parseMessage(raw); err == nil {
		c.inner, err = parseMessage(c.entry.last(changeField).content)
	}
	if err != nil {
		return c, err
	}
	c.Address, c.Deposed = c.entry.text(addressField), c.entry.text(deposedField)
	c.Provider, c.Action = c.entry.text(providerField), Action(c.inner.last(actionField).integer)
	if addr.Type(c.Address) == "" {
		return c, errors.New("its plan is damaged: a change has no address")
	}
	// Terraform and OpenTofu number this action differently.
	if addr.Managed(c.Address) && (c.Action == 9 || c.Action == 10) {
		return c, tfplan.ErrReplacesWithoutDestroying
	}
	if _, known := plainActions[c.Action]; addr.Managed(c.Address) && (!known || len(c.inner.all(valuesField)) == 0) {
		return c, fmt.Errorf("the change of %s is of a kind that tfmend does not know how to carry over", c.Address)
	}
	return c, errors.Join(
		c.entry.checkKnown("the change of "+c.Address, deposedField, providerField, changeField, privateField,
			forcedByField, reasonField, addressField, previousField),
		c.inner.checkKnown("the change of "+c.Address,
			actionField, valuesField, sensitiveBeforeField, sensitiveAfterField,
			importingField, generatedField, identityBeforeField, identityAfterField))
}

var plainActions = map[Action]tfplan.Action{
	NoOp: tfplan.NoOp, Create: tfplan.Create, Update: tfplan.Update, Delete: tfplan.Delete,
	DeleteThenCreate: tfplan.Replace, CreateThenDelete: tfplan.Replace, Forget: tfplan.Forget,
}

// Plain returns the change of a managed object without its values.
func (c Change) Plain() tfplan.Change {
	plain := tfplan.Change{Address: c.Address, Deposed: c.Deposed, Action: plainActions[c.Action]}
	plain.Import = c.inner.last(importingField).number != 0
	if previous := c.entry.text(previousField); previous != c.Address {
		plain.MovedFrom = previous
	}
	return plain
}

// InCheck reports whether the entry reads a data source of a check block, which every apply does anew.
func (c Change) InCheck() bool {
	const readBecauseCheckNested = 13
	return c.entry.last(reasonField).integer == readBecauseCheckNested
}

// Values are stored as msgpack, each in field 1 of a message of its own.
var (
	nullValue    = wrapValue([]byte{0xc0})
	unknownValue = wrapValue([]byte{0xd4, 0, 0})
)

func wrapValue(packed []byte) []byte { return message{}.with(1, packed).bytes() }

// before is null for a create, which stores only the value after it.
func (c Change) before() []byte {
	if c.Action == Create {
		return nullValue
	}
	return c.inner.all(valuesField)[0]
}

// After returns the encoding of the value after the change.
func (c Change) After() []byte { return c.inner.last(valuesField).content }

// Bytes returns the encoding of the whole entry.
func (c Change) Bytes() []byte { return c.raw }

// Planned returns the value that the change gives to a top-level string, or "" if that is not known.
func (c Change) Planned(attribute string) (text string) {
	var object map[string]msgpack.RawMessage
	m, _ := parseMessage(c.After())
	// A value that is damaged, unknown or of another type leaves the text empty.
	_ = msgpack.Unmarshal(m.last(1).content, &object)
	_ = msgpack.Unmarshal(object[attribute], &text)
	return text
}

// becomes returns the change with another action and other values. Why the old
// action was chosen says nothing of the new one, so that is left out.
func (c Change) becomes(action Action, values ...[]byte) Change {
	c.Action, c.inner = action, c.inner.with(valuesField, values...).withInteger(actionField, uint64(action))
	c.entry = c.entry.without(forcedByField, reasonField).with(changeField, c.inner.bytes())
	c.raw = c.entry.bytes()
	return c
}

// Finished returns a no-op for a change that has been made. Terraform still checks its conditions.
func (c Change) Finished() Change { return c.becomes(NoOp, c.After()) }

// Withdrawn returns a no-op for an update or replacement that is not to be made.
func (c Change) Withdrawn() Change { return c.becomes(NoOp, c.before()) }

// Blanked returns a create, update or replacement whose result is wholly unknown, so that its values come
// from the state that it is applied to. Terraform plans such an update again when it applies it,
// and then does nothing, updates in place, or refuses.
func (c Change) Blanked(action Action) Change {
	if action == Create {
		return c.becomes(Create, unknownValue)
	}
	return c.becomes(action, c.before(), unknownValue)
}

// Replacing returns a replacement, towards the change's own values, of the object that another entry starts from.
func (c Change) Replacing(old Change, createFirst bool) Change {
	c.inner = c.inner.without(sensitiveBeforeField, identityBeforeField)
	if createFirst {
		return c.becomes(CreateThenDelete, old.before(), c.After())
	}
	return c.becomes(DeleteThenCreate, old.before(), c.After())
}

// DeletingDeposed returns the second half of a replacement whose new object is made.
func (c Change) DeletingDeposed(key string) Change {
	c.Deposed, c.entry = key, c.entry.with(deposedField, []byte(key))
	c.inner = c.inner.without(sensitiveAfterField, importingField, identityAfterField)
	return c.becomes(Delete, c.before())
}
