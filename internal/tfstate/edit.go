package tfstate

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/sjson"

	"tfmend/internal/addr"
)

// Empty returns a state with nothing in it.
func Empty() *State {
	s, _ := ParseText(`{"version": 4, "serial": 0, "resources": []}`) // it is valid
	return s
}

// Clone returns a state that can be edited apart from s. The text is shared.
func (s *State) Clone() *State {
	c := &State{
		Lineage: s.Lineage, Serial: s.Serial, text: s.text, listStart: s.listStart, serial: s.serial,
		current: map[string]*Object{},
	}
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
		i, s.resources = len(s.resources), append(s.resources, &resource{
			address: o.resource.address, provider: o.resource.provider, head: o.resource.head, tail: o.resource.tail,
		})
	}
	s.resources[i].reshaped = true
	return s.add(s.resources[i], *o)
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
	o.resource.objects, o.resource.reshaped = slices.DeleteFunc(o.resource.objects, is), true
	s.objects = slices.DeleteFunc(slices.Clone(s.objects), is)
	if s.current[o.address] == o {
		delete(s.current, o.address)
	}
}

// SetTainted marks the object as tainted, or as whole.
func (o *Object) SetTainted(tainted bool) {
	if tainted {
		o.Set("status", `"tainted"`)
	} else {
		o.Set("status", "")
	}
}

// valueKeys describe the remote object. An instance's other keys (index,
// dependencies, status) describe its place in the configuration.
var valueKeys = []string{
	"schema_version", "attributes", "sensitive_attributes", "identity_schema_version", "identity", "private",
}

// TakeValues makes the object describe the remote object as from does.
func (o *Object) TakeValues(from *Object) {
	for _, key := range valueKeys {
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

// Bytes returns the state with its edits.
func (s *State) Bytes() []byte {
	out := bytes.NewBuffer(make([]byte, 0, len(s.text)+len(s.text)/64))
	_, _ = s.WriteTo(out) // a Buffer cannot fail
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
	writeText := func(from, to int) {
		if at := s.serial.Index; from <= at && at < to && s.serial.Uint() != s.Serial {
			write(s.text[from:at], strconv.FormatUint(s.Serial, 10))
			from = at + len(s.serial.Raw)
		}
		write(s.text[from:to])
	}
	writeAll := func(objects []*Object) {
		for i, o := range objects {
			write(","[:min(i, 1)], o.json)
		}
	}
	// Resources that were added go first in the list. Terraform sorts them again.
	writeText(0, s.listStart)
	for i, r := range slices.Backward(s.resources) {
		if r.end == 0 {
			write(r.head)
			writeAll(r.objects)
			write(r.tail, ","[:min(i, 1)])
		}
	}
	at := s.listStart
	for _, r := range s.resources {
		switch {
		case r.end == 0:
		case r.reshaped:
			write(s.text[at:r.start])
			writeAll(r.objects)
			at = r.end
		default:
			for _, o := range r.objects {
				write(s.text[at:o.start], o.json)
				at = o.end
			}
		}
	}
	writeText(at, len(s.text))
	return n, err
}
