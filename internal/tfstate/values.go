package tfstate

import (
	"encoding/json"
	"reflect"
	"strings"

	"github.com/tidwall/gjson"
)

// SameJSON reports whether two texts hold the same value.
func SameJSON(a, b string) bool {
	if a == b {
		return true
	}
	decode := func(text string) (value any, ok bool) {
		d := json.NewDecoder(strings.NewReader(text))
		d.UseNumber() // a float would round large numbers
		err := d.Decode(&value)
		return value, err == nil
	}
	x, okX := decode(a)
	y, okY := decode(b)
	return okX && okY && reflect.DeepEqual(x, y)
}

// SameLeaf reports whether two leaves are equal. A provider writes a value that is not
// set in one way after a create, and in another after a read.
func SameLeaf(a, b string) bool { return SameJSON(a, b) || unset(a) && unset(b) }

func unset(leaf string) bool {
	return leaf == "" || leaf == "null" || leaf == `""` || leaf == "0" || leaf == "false"
}

// NamesWriteOnly reports whether an argument is named as a write-only one is, or as the version that goes with one.
func NamesWriteOnly(name string) bool {
	return strings.HasSuffix(name, "_wo") || strings.HasSuffix(name, "_wo_version") ||
		strings.HasSuffix(name, "_wo_revision")
}

// NullFields reports whether some of an identity's fields are null, and whether it has nothing but such fields.
func NullFields(identity gjson.Result) (some, all bool) {
	if !identity.IsObject() {
		return false, false
	}
	others := false
	for value := range identity.Values() {
		some, others = some || value.Type == gjson.Null, others || value.Type != gjson.Null
	}
	return some, some && !others
}
