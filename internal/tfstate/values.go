package tfstate

import (
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// Leaves returns each string, number, boolean and null in the object's attributes, as JSON, by its gjson path.
func (o *Object) Leaves() map[string]string {
	leaves := map[string]string{}
	var walk func(path string, value gjson.Result)
	walk = func(path string, value gjson.Result) {
		if value.Type != gjson.JSON {
			leaves[strings.TrimPrefix(path, ".")] = value.Raw
			return
		}
		value.ForEach(func(key, inner gjson.Result) bool {
			name := gjson.Escape(key.Str)
			if value.IsArray() {
				name = strconv.Itoa(int(key.Num))
			}
			walk(path+"."+name, inner)
			return true
		})
	}
	walk("", o.Attribute(""))
	return leaves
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

// HasWriteOnly reports whether the object was given a write-only value, which the state shows only by its version.
func (o *Object) HasWriteOnly() bool {
	for path, leaf := range o.Leaves() {
		if NamesWriteOnly(path) && !unset(leaf) {
			return true
		}
	}
	return false
}

// TakeIdentity gives the object the identity of from.
func (o *Object) TakeIdentity(from *Object) {
	for _, key := range []string{"identity_schema_version", "identity"} {
		o.Set(key, from.Get(key).Raw)
	}
}

// TakeDependencies gives the object the dependencies of from.
func (o *Object) TakeDependencies(from *Object) { o.Set("dependencies", from.Get("dependencies").Raw) }

// Prior returns the state that a plan starts from, given what `terraform show -json` prints
// for it. It has only addresses and attributes, and cannot be written.
func Prior(plan []byte) *State {
	s := Empty()
	var add func(module gjson.Result)
	add = func(module gjson.Result) {
		for _, entry := range module.Get("resources").Array() {
			r := &resource{}
			s.resources = append(s.resources, r)
			s.add(r, Object{
				address: entry.Get("address").Str, typ: entry.Get("type").Str, deposed: entry.Get("deposed_key").Str,
				data: entry.Get("mode").Str != "managed", json: `{"attributes": ` + entry.Get("values").Raw + `}`,
			})
		}
		for _, child := range module.Get("child_modules").Array() {
			add(child)
		}
	}
	add(gjson.GetBytes(plan, "prior_state.values.root_module"))
	return s
}

// NamesSameObject reports whether both have the same type, id and namespace. A
// release's id is its name, which is unique only in its namespace.
func (o *Object) NamesSameObject(p *Object) bool {
	return p != nil && o.typ == p.typ && o.ID() == p.ID() &&
		o.Attribute("namespace").Raw == p.Attribute("namespace").Raw
}

// UniqueIDs returns the values that a server gave the object and that no other
// server would give one of the same name, by attribute. It is empty for many types.
func (o *Object) UniqueIDs() map[string]string {
	marks := map[string]string{}
	for _, path := range []string{
		"metadata.0.uid", "uid", "object.value.metadata.uid", "arn", "unique_id", "owner_id", "self_link",
		"metadata.0.first_deployed", "metadata.first_deployed",
	} {
		if value := o.Attribute(path).String(); value != "" {
			marks[path] = value
		}
	}
	return marks
}
