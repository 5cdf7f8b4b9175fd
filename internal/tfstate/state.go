// Package tfstate reads and edits Terraform's state files.
//
// A state is JSON: a serial that grows with each write, a lineage that names the state for life, and a list
// of resources. Each resource has instances, and an instance has one current object and perhaps deposed
// ones, which a replacement has set aside. A [State] is edited as text, because decoding and encoding
// it would drop the fields that this package does not know, and round large numbers. It does no I/O.
package tfstate

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"tfmend/internal/addr"
)

// State is a Terraform state file. It keeps the file's text, cut into
// resources and objects, so that whatever no rule names survives byte for byte. A nil *State is
// the state of a configuration that was never applied.
type State struct {
	Lineage string
	Serial  uint64

	frame     frame
	resources []*resource
	objects   []*Object          // the managed ones
	current   map[string]*Object // by address, with data sources and without deposed objects
}

// frame is the text around a state's resources. It is not copied out of the file's, since outputs can be large.
type frame struct {
	text       string
	start, end int          // where the resources are in text
	serial     gjson.Result // as it stands in text
}

// Parse reads a state file. An empty file is no state: it returns nil.
func Parse(data []byte) (*State, error) { return ParseText(string(data)) }

// ParseText is [Parse] for text that need not be copied.
func ParseText(text string) (*State, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	if err := checkStateHead(text); err != nil {
		return nil, err
	}
	if !gjson.Valid(text) {
		return nil, errNotJSON
	}
	serial, resources := gjson.Get(text, "serial"), gjson.Get(text, "resources")
	if gjson.Get(text, "version").Raw != "4" || serial.Type != gjson.Number {
		return nil, errors.New(`it is not a Terraform state file: it needs a "version" and a "serial"`)
	}
	s := &State{Lineage: gjson.Get(text, "lineage").String(), Serial: serial.Uint(), current: map[string]*Object{}}
	s.frame = frame{text: text, start: resources.Index + 1, end: resources.Index + 1, serial: serial}
	if resources.IsArray() {
		for entry := range resources.Values() {
			s.readResource(text, s.frame.end, entry)
			s.frame.end = entry.Index + len(entry.Raw)
		}
	}
	return s, nil
}

// readResource adds an entry of the list of resources in text. The entry before it stops at end.
func (s *State) readResource(text string, end int, entry gjson.Result) {
	r := &resource{provider: entry.Get("provider").Str, gap: text[end:entry.Index], head: entry.Raw}
	s.resources = append(s.resources, r)
	instances := entry.Get("instances")
	if !instances.IsArray() {
		return // with no address, nothing can be put into it
	}
	typ, data := entry.Get("type").Str, entry.Get("mode").Str != "managed"
	r.address = typ + "." + entry.Get("name").Str
	if data {
		r.address = "data." + r.address
	}
	r.address = strings.TrimPrefix(entry.Get("module").Str+"."+r.address, ".")
	end = instances.Index + 1
	r.head = text[entry.Index:end]
	for instance := range instances.Values() {
		s.add(r, Object{
			address: r.address + keySuffix(instance.Get("index_key")), typ: typ, data: data,
			deposed: instance.Get("deposed").Str, gap: text[end:instance.Index], json: instance.Raw,
		})
		end = instance.Index + len(instance.Raw)
	}
	r.tail = text[end : entry.Index+len(entry.Raw)]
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

// Empty returns a state with nothing in it.
func Empty() *State {
	s, _ := ParseText(`{"version": 4, "serial": 0, "resources": []}`) // it is valid
	return s
}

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

// Instances returns the managed objects, deposed ones included, and what the data sources read.
func (s *State) Instances() (all []*Object) {
	if s == nil {
		return nil
	}
	for _, r := range s.resources {
		all = append(all, r.objects...)
	}
	return all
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

// Clone returns a state that can be edited apart from s. The text is shared.
func (s *State) Clone() *State {
	c := &State{Lineage: s.Lineage, Serial: s.Serial, frame: s.frame, current: map[string]*Object{}}
	for _, r := range s.resources {
		own := *r
		own.objects = nil
		c.resources = append(c.resources, &own)
		for _, o := range r.objects {
			c.add(&own, *o)
		}
	}
	return c
}

// Put copies an object of another state into s, in place of any that s has at
// its address, and returns the copy.
func (s *State) Put(o *Object) *Object {
	if old := s.current[o.address]; old != nil && o.deposed == "" {
		old.json = o.json
		return old
	}
	i := slices.IndexFunc(s.resources, func(r *resource) bool { return r.address == o.resource.address })
	if i < 0 {
		r := *o.resource
		r.gap, r.objects = gapAfter(len(s.resources)), nil
		i, s.resources = len(s.resources), append(s.resources, &r) // Terraform sorts them again
	}
	own := *o
	own.gap = gapAfter(len(s.resources[i].objects))
	return s.add(s.resources[i], own)
}

// gapAfter is the text before a new item of a list that has this many.
func gapAfter(items int) string {
	if items == 0 {
		return ""
	}
	return ","
}

// PutBeside is [State.Put], but the copy is deposed if s has another object at its address.
func (s *State) PutBeside(o *Object) {
	back := *o
	if back.deposed == "" && s.current[back.address] != nil {
		back.deposed = fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(back.json)))
		back.Set("deposed", strconv.Quote(back.deposed))
	}
	s.Put(&back)
}

// PutText adds an object, given as its [Object.Text], to a state that is only to be read.
func (s *State) PutText(address, text string) {
	s.add(&resource{}, Object{address: address, typ: addr.Type(address), json: text})
}

// Excerpt returns, only to be read, a state with the objects at these addresses. It shares no memory with s.
func (s *State) Excerpt(addresses []string) *State {
	excerpt := Empty()
	for _, address := range addresses {
		if o := s.Find(address); o != nil {
			excerpt.PutText(address, strings.Clone(o.json))
		}
	}
	return excerpt
}

// Remove takes one of its own objects out of the state.
func (s *State) Remove(o *Object) {
	is := func(p *Object) bool { return p == o }
	r := o.resource
	if r.objects = slices.DeleteFunc(r.objects, is); len(r.objects) > 0 {
		r.objects[0].gap = gapAfter(0)
	}
	s.objects = slices.DeleteFunc(slices.Clone(s.objects), is)
	if s.current[o.address] == o {
		delete(s.current, o.address)
	}
}

// Bytes returns the state with its edits.
func (s *State) Bytes() []byte {
	var out bytes.Buffer
	size, _ := s.WriteTo(io.Discard) // neither writer can fail
	out.Grow(int(size))
	_, _ = s.WriteTo(&out)
	return out.Bytes()
}

// WriteTo writes the state with its edits and its Serial, without making a copy of it.
func (s *State) WriteTo(w io.Writer) (n int64, err error) {
	write := func(texts ...string) {
		for _, text := range texts {
			if err == nil {
				var written int
				written, err = io.WriteString(w, text)
				n += int64(written)
			}
		}
	}
	f := s.frame
	writeFrame := func(from, to int) {
		if at := f.serial.Index; from <= at && at < to && f.serial.Uint() != s.Serial {
			write(f.text[from:at], strconv.FormatUint(s.Serial, 10))
			from = at + len(f.serial.Raw)
		}
		write(f.text[from:to])
	}
	writeFrame(0, f.start)
	for _, r := range s.resources {
		write(r.gap, r.head)
		for _, o := range r.objects {
			write(o.gap, o.json)
		}
		write(r.tail)
	}
	writeFrame(f.end, len(f.text))
	return n, err
}
