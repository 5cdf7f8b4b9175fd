// Package tfstate reads and edits Terraform's state files.
//
// A state is JSON: a serial that grows with each write, a lineage that names the state for life, and a list
// of resources. Each resource has instances, and an instance has one current object and perhaps deposed
// ones, which a replacement has set aside. A [State] is edited as text, because decoding and encoding
// it would drop the fields that this package does not know, and round large numbers. It does no I/O.
package tfstate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"tfmend/internal/addr"

	"github.com/tidwall/gjson"
)

// ErrEncrypted is returned for state that OpenTofu has encrypted.
var ErrEncrypted = errors.New("the state is encrypted")

// State is a Terraform state file. It keeps the file's text and edits it in
// place, so that whatever no rule names survives byte for byte. A nil *State is
// the state of a configuration that was never applied.
type State struct {
	Lineage string
	Serial  uint64

	text      string
	listStart int          // where in text the list of resources begins, after its bracket
	serial    gjson.Result // as it stands in text
	resources []*resource
	objects   []*Object          // the managed ones
	current   map[string]*Object // by address, with data sources and without deposed objects
}

// resource is one entry of a state's "resources".
type resource struct {
	address, provider string
	// head and tail are its text before and after the instances, brackets included.
	head, tail string
	// start and end are the instances' place in State.text. They are 0 if the resource was added.
	start, end int
	objects    []*Object
	reshaped   bool // an object was added or removed
}

// Object is one instance in a state: a managed object, or what a data source read.
// Its methods take a nil Object for one that does not exist.
type Object struct {
	address, typ, deposed string
	data                  bool
	resource              *resource
	start, end            int    // its place in State.text
	json                  string // text[start:end], until it is edited
}

// Parse reads a state file. An empty file is no state: it returns nil.
func Parse(data []byte) (*State, error) { return ParseText(string(data)) }

// ParseText is [Parse] for text that need not be copied.
func ParseText(text string) (*State, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	head := strings.TrimLeft(text, jsonSpace)
	if err := checkStateHead([]byte(head[:min(len(head), scanChunk)])); err != nil {
		return nil, err
	}
	if !gjson.Valid(text) {
		return nil, errNotJSON
	}
	s := &State{text: text, current: map[string]*Object{}}
	serial, resources := gjson.Get(text, "serial"), gjson.Get(text, "resources")
	if gjson.Get(text, "version").Raw != "4" || serial.Type != gjson.Number {
		return nil, errors.New(`it is not a Terraform state file: it needs a "version" and a "serial"`)
	}
	s.Lineage, s.Serial, s.serial = gjson.Get(text, "lineage").String(), serial.Uint(), serial
	if resources.IsArray() {
		s.listStart = resources.Index + 1
		resources.ForEach(func(_, entry gjson.Result) bool {
			s.index(entry)
			return true
		})
	}
	return s, nil
}

var errNotJSON = errors.New("it is not valid JSON, so it may be cut short or damaged")

// checkStateHead rejects what can be told from the first bytes of a file.
func checkStateHead(head []byte) error {
	for _, mark := range []string{"\xef\xbb\xbf", "\xff\xfe", "\xfe\xff"} {
		if bytes.HasPrefix(head, []byte(mark)) {
			return errors.New("it starts with a byte-order mark, which Terraform rejects too; save it as plain UTF-8")
		}
	}
	if !bytes.HasPrefix(bytes.TrimSpace(head), []byte("{")) {
		return errNotJSON
	}
	head = head[:min(len(head), scanChunk)]
	if gjson.GetBytes(head, "encrypted_data").Exists() || gjson.GetBytes(head, "encryption_version").Exists() {
		return ErrEncrypted
	}
	if v := gjson.GetBytes(head, "version"); v.Type == gjson.Number && v.Raw != "4" {
		return fmt.Errorf("it has format version %d, and tfmend knows only version 4", v.Int())
	}
	return nil
}

func (s *State) index(entry gjson.Result) {
	typ, data := entry.Get("type").Str, entry.Get("mode").Str != "managed"
	r := &resource{address: typ + "." + entry.Get("name").Str, provider: entry.Get("provider").Str, start: -1, end: -1}
	if data {
		r.address = "data." + r.address
	}
	r.address = strings.TrimPrefix(entry.Get("module").Str+"."+r.address, ".")
	s.resources = append(s.resources, r)
	instances := entry.Get("instances")
	if !instances.IsArray() {
		r.address = "" // nothing can be put into it
		return
	}
	r.start, r.end = instances.Index+1, instances.Index+len(instances.Raw)-1
	r.head, r.tail = s.text[entry.Index:r.start], s.text[r.end:entry.Index+len(entry.Raw)]
	instances.ForEach(func(_, instance gjson.Result) bool {
		if instance.IsObject() {
			s.add(r, Object{
				address: r.address + keySuffix(instance.Get("index_key")),
				typ:     typ, data: data, deposed: instance.Get("deposed").Str,
				start: instance.Index, end: instance.Index + len(instance.Raw), json: instance.Raw,
			})
		}
		return true
	})
}

func (s *State) add(r *resource, o Object) *Object {
	o.resource, r.objects = r, append(r.objects, &o)
	if !o.data {
		s.objects = append(s.objects, &o)
	}
	if o.deposed == "" {
		s.current[o.address] = &o
	}
	return &o
}

func keySuffix(key gjson.Result) string {
	switch key.Type {
	case gjson.Number:
		return "[" + key.Raw + "]"
	case gjson.String:
		return addr.QuoteKey(key.Str)
	default:
		return ""
	}
}

// Attribute returns a top-level attribute of an instance, or "".
func (s *State) Attribute(address, name string) string {
	return s.Find(address).Attribute(gjson.Escape(name)).String()
}

// Find returns the current object or the data source at an address, or nil.
func (s *State) Find(address string) *Object {
	if s == nil {
		return nil
	}
	return s.current[address]
}

// Objects returns the managed objects, deposed ones included.
func (s *State) Objects() []*Object {
	if s == nil {
		return nil
	}
	return s.objects
}

// DataSources returns what the data sources read.
func (s *State) DataSources() (read []*Object) {
	if s == nil {
		return nil
	}
	for _, r := range s.resources {
		if len(r.objects) > 0 && r.objects[0].data {
			read = append(read, r.objects...)
		}
	}
	return read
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

// Provider returns the address of the provider configuration. The object must exist.
func (o *Object) Provider() string { return o.resource.provider }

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

// DependsOn reports whether the object depends on a resource, directly or not.
func (o *Object) DependsOn(address string) bool {
	resource := addr.Resource(address)
	return slices.ContainsFunc(o.Get("dependencies").Array(), func(d gjson.Result) bool { return d.Str == resource })
}

// SameValues reports whether both objects exist and hold equal attributes.
func (o *Object) SameValues(p *Object) bool {
	return o != nil && p != nil && SameJSON(o.Get("attributes").Raw, p.Get("attributes").Raw)
}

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

// Instance is one object in a state, managed or read by a data source.
type Instance struct {
	Address string
	// Provider is the configuration that it was last applied with.
	Provider string
	// Attributes is a JSON object.
	Attributes string
	// Dependencies are resources, without instance keys, indirect ones included.
	Dependencies []string
}

// Instances lists a state's objects, deposed ones included.
func (s *State) Instances() []Instance {
	if s == nil {
		return nil
	}
	var instances []Instance
	for _, r := range s.resources {
		for _, o := range r.objects {
			i := Instance{Address: o.address, Provider: r.provider, Attributes: o.Attribute("").Raw}
			for _, dependency := range o.Get("dependencies").Array() {
				i.Dependencies = append(i.Dependencies, dependency.Str)
			}
			instances = append(instances, i)
		}
	}
	return instances
}

// SameObject finds o in an earlier state: at its address, or, if it has been
// moved since, as the only object of its type with its id.
func (s *State) SameObject(o *Object) *Object {
	if old := s.Find(o.address); old != nil {
		if old.ID() != o.ID() {
			return nil
		}
		return old
	}
	var found *Object
	for _, old := range s.Objects() {
		if old.deposed == "" && o.ID() != "" && o.NamesSameObject(old) {
			if found != nil {
				return nil
			}
			found = old
		}
	}
	return found
}
