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
// approved and p are the run's changes, as far as they are known, and its progress.
func (s *State) PutBack(before *State, approved []Change, p *Progress) []Edit {
	forgotten, imported := map[string]bool{}, map[string]bool{}
	for _, c := range approved {
		forgotten[c.Address] = forgotten[c.Address] || c.Action == Forget
		imported[c.Address] = imported[c.Address] || c.Import
	}
	var edits []Edit
	for _, old := range before.Objects() {
		// A release of the same name may be on another cluster. It is the old one only if a move has
		// brought it to its address: if it was not there before, and was neither created nor imported.
		isOld := func(o *Object) bool {
			return old.namesSameObject(o) && (o.address == old.address ||
				!old.namesSameObject(before.Find(o.address)) && !p.Steps(o.address).Creating && !imported[o.address])
		}
		if !TypeOf(old.typ).GoneOn401 || forgotten[old.address] || slices.ContainsFunc(s.objects, isOld) {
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

// MayHideRefusal reports whether a refresh that does not find an object of this type may only have been
// refused. versions has those in the lock file, by source address.
func MayHideRefusal(resourceType string, versions map[string]string) bool {
	_, helm2 := providerFault{provider: "hashicorp/helm", from: "2.0.0", below: "3.0.0"}.in(versions)
	return TypeOf(resourceType).GoneOn401 && !helm2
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
