package tfstate

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"tfmend/internal/addr"
)

// resource is one entry of a state's "resources".
type resource struct {
	address, provider string
	gap               string // the comma and white space before it
	// head and tail are its text before and after the instances, brackets included.
	head, tail string
	objects    []*Object
}

// Object is one instance in a state: a managed object, or what a data source read.
// Its methods take a nil Object for one that does not exist.
type Object struct {
	address, typ, deposed string
	data                  bool
	resource              *resource
	gap                   string // the comma and white space before it
	json                  string // its text, with any edits
}

// Text returns the object's entry in the state.
func (o *Object) Text() string { return o.json }

// Get returns the value at a gjson path in that entry.
func (o *Object) Get(path string) gjson.Result {
	if o == nil {
		return gjson.Result{}
	}
	return gjson.Get(o.json, path)
}

// Address returns the instance's address. The object must exist.
func (o *Object) Address() string { return o.address }

// Type returns the resource type. The object must exist.
func (o *Object) Type() string { return o.typ }

// Provider returns the address of the provider configuration that it was last applied with, or "".
func (o *Object) Provider() string {
	if o == nil {
		return ""
	}
	return o.resource.provider
}

// Deposed returns the key under which a replacement has set the object aside, or "". The object must exist.
func (o *Object) Deposed() string { return o.deposed }

// Attribute returns the value at a gjson path in the attributes, or for "" all of them.
func (o *Object) Attribute(path string) gjson.Result {
	return o.Get(strings.TrimSuffix("attributes."+path, "."))
}

// ID returns the attribute "id", or "".
func (o *Object) ID() string { return o.Attribute("id").String() }

// Tainted reports whether the object's create did not run to its end.
func (o *Object) Tainted() bool { return o.Get("status").Str == "tainted" }

// CreatesFirst reports whether a replacement makes the new object before it destroys this one.
func (o *Object) CreatesFirst() bool { return o.Get("create_before_destroy").Bool() }

// Dependencies returns the resources that the object depends on, directly or not, without instance keys.
func (o *Object) Dependencies() (resources []string) {
	for _, dependency := range o.Get("dependencies").Array() {
		resources = append(resources, dependency.Str)
	}
	return resources
}

// DependsOn reports whether the object depends on a resource, directly or not.
func (o *Object) DependsOn(address string) bool {
	return slices.Contains(o.Dependencies(), addr.Resource(address))
}

// SameValues reports whether both objects exist and hold equal attributes.
func (o *Object) SameValues(p *Object) bool {
	return o != nil && p != nil && SameJSON(o.Get("attributes").Raw, p.Get("attributes").Raw)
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
	ids := map[string]string{}
	for _, path := range []string{
		"metadata.0.uid", "uid", "object.value.metadata.uid", "arn", "unique_id", "owner_id", "self_link",
		"metadata.0.first_deployed", "metadata.first_deployed",
	} {
		if value := o.Attribute(path).String(); value != "" {
			ids[path] = value
		}
	}
	return ids
}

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

// HasWriteOnly reports whether the object was given a write-only value, which the state shows only by its version.
func (o *Object) HasWriteOnly() bool {
	for path, leaf := range o.Leaves() {
		if NamesWriteOnly(path) && !unset(leaf) {
			return true
		}
	}
	return false
}

// SetTainted ids the object as tainted, or as whole.
func (o *Object) SetTainted(tainted bool) {
	if tainted {
		o.Set("status", `"tainted"`)
	} else {
		o.Set("status", "")
	}
}

// TakeValues makes the object describe the remote object as from does. Its other keys (index, dependencies,
// status) describe its place in the configuration, and stay.
func (o *Object) TakeValues(from *Object) {
	o.take(from, "schema_version", "attributes", "sensitive_attributes", "private")
	o.TakeIdentity(from)
}

// TakeIdentity gives the object the identity of from.
func (o *Object) TakeIdentity(from *Object) { o.take(from, "identity_schema_version", "identity") }

// TakeDependencies gives the object the dependencies of from.
func (o *Object) TakeDependencies(from *Object) { o.take(from, "dependencies") }

func (o *Object) take(from *Object, keys ...string) {
	for _, key := range keys {
		o.Set(key, from.Get(key).Raw)
	}
}

// SetAttribute gives the attribute at a gjson path, or for "" all of them, a JSON value.
func (o *Object) SetAttribute(path, raw string) {
	o.Set(strings.TrimSuffix("attributes."+path, "."), raw)
}

// Set gives a key of the object a JSON value, or removes it if raw is empty.
func (o *Object) Set(key, raw string) {
	// sjson fails only for a path with wildcards, and callers escape theirs.
	if raw == "" {
		o.json, _ = sjson.Delete(o.json, key)
	} else {
		o.json, _ = sjson.SetRaw(o.json, key, raw)
	}
}
