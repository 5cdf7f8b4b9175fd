package rules

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
)

// PutBack returns to s the objects of before that it lacks, if their provider takes
// a refused token for "not found". In a run with dead credentials, neither a
// refresh that misses such an object nor a delete that ends well proves it gone.
// forgotten reports whether the run was approved to drop an address from the state.
func (s *State) PutBack(before *State, forgotten func(address string) bool) []Edit {
	var edits []Edit
	for _, old := range before.Objects() {
		// The object may have moved, so it is looked for by its id. But a match that was already at
		// its own address before the run is another object, of the same name on another cluster.
		isOld := func(o *Object) bool {
			return old.namesSameObject(o) && (o.address == old.address || !old.namesSameObject(before.Find(o.address)))
		}
		if !TypeOf(old.typ).GoneOn401 || forgotten(old.address) || slices.ContainsFunc(s.objects, isOld) {
			continue
		}
		back := *old
		// A create-before-destroy has put another object at the address.
		if back.deposed == "" && s.current[back.address] != nil {
			back.deposed = fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(back.json)))
			back.set("deposed", strconv.Quote(back.deposed))
		}
		s.Put(&back)
		edits = append(edits, Edit{CredentialExpiry, old.address})
	}
	return edits
}

// TaintAgain taints objects that a resume kept, and that turned out not to be whole.
func (s *State) TaintAgain(addresses []string) (edits []Edit) {
	for _, address := range addresses {
		if o := s.Find(address); o != nil && !o.Tainted() {
			o.SetTainted(true)
			edits = append(edits, Edit{cannotKeep.Name, address})
		}
	}
	return edits
}

// cannotKeep has the words for that edit. It is not in the table, since it
// recognises no error and cannot be skipped.
var cannotKeep = Rule{
	Name: "tainted-create", Edit: "it could not be kept after all; tainted it again", Action: "tainted",
}

// namesSameObject reports whether both have the same type, id and namespace. A
// release's id is its name, which is unique only in its namespace.
func (o *Object) namesSameObject(p *Object) bool {
	return p != nil && o.typ == p.typ && o.ID() == p.ID() &&
		o.Attribute("namespace").Raw == p.Attribute("namespace").Raw
}

// Marks returns the values that a server gave the object and that no other
// server would give one of the same name, by attribute. It is empty for many types.
func (o *Object) Marks() map[string]string {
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
