package rules

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strings"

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

	text    string
	objects []*object
	current map[string]*object // by address; deposed objects are left out
}

// object is one entry of a resource's "instances".
type object struct {
	address, typ, deposed string
	start, end            int    // its place in State.text
	json                  string // text[start:end], until it is edited
}

// ParseState reads a state file. An empty file is no state: it returns nil.
func ParseState(data []byte) (*State, error) {
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, nil
	}
	if err := checkStateHead(data); err != nil {
		return nil, err
	}
	if !gjson.ValidBytes(data) {
		return nil, errNotJSON
	}
	s := &State{text: string(data), current: map[string]*object{}}
	root := gjson.Parse(s.text)
	serial := gjson.Get(s.text, "serial")
	if root.Get("version").Raw != "4" || serial.Type != gjson.Number {
		return nil, errors.New(`it is not a Terraform state file: it needs a "version" and a "serial"`)
	}
	s.Lineage, s.Serial = root.Get("lineage").String(), serial.Uint()
	gjson.Get(s.text, "resources").ForEach(func(_, resource gjson.Result) bool {
		if resource.Get("mode").Str == "managed" {
			s.index(resource)
		}
		return true
	})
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

func (s *State) index(resource gjson.Result) {
	typ := resource.Get("type").Str
	base := typ + "." + resource.Get("name").Str
	if module := resource.Get("module").Str; module != "" {
		base = module + "." + base
	}
	instances := resource.Get("instances")
	if !instances.IsArray() {
		return
	}
	instances.ForEach(func(_, instance gjson.Result) bool {
		if !instance.IsObject() {
			return true
		}
		o := &object{
			address: base + indexSuffix(instance.Get("index_key")),
			typ:     typ,
			deposed: instance.Get("deposed").Str,
			start:   instance.Index,
			end:     instance.Index + len(instance.Raw),
			json:    instance.Raw,
		}
		s.objects = append(s.objects, o)
		if o.deposed == "" {
			s.current[o.address] = o
		}
		return true
	})
}

// Bytes returns the state with its edits.
func (s *State) Bytes() []byte {
	out := make([]byte, 0, len(s.text))
	at := 0
	for _, o := range s.objects {
		out = append(append(out, s.text[at:o.start]...), o.json...)
		at = o.end
	}
	return append(out, s.text[at:]...)
}

// Attribute returns a top-level attribute of an instance, or "".
func (s *State) Attribute(address, name string) string {
	return s.find(address).get("attributes." + gjson.Escape(name)).String()
}

func (s *State) find(address string) *object {
	if s == nil {
		return nil
	}
	return s.current[address]
}

func (s *State) all() []*object {
	if s == nil {
		return nil
	}
	return s.objects
}

func (o *object) get(path string) gjson.Result {
	if o == nil {
		return gjson.Result{}
	}
	return gjson.Get(o.json, path)
}

func (o *object) id() string    { return o.get("attributes.id").String() }
func (o *object) tainted() bool { return o.get("status").Str == "tainted" }

// sameValues reports whether both objects exist and hold equal attributes.
func (o *object) sameValues(p *object) bool {
	return o != nil && p != nil && sameJSON(o.get("attributes").Raw, p.get("attributes").Raw)
}

func sameJSON(a, b string) bool {
	if a == b {
		return true
	}
	var x, y any
	return decode(strings.NewReader(a), &x) == nil && decode(strings.NewReader(b), &y) == nil && reflect.DeepEqual(x, y)
}
