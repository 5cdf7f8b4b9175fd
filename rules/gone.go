package rules

import (
	"slices"

	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
)

// PutBack returns to s the objects of before that it lacks, if their provider takes
// a refused token for "not found". In a run with dead credentials, neither a
// refresh that misses such an object nor a delete that ends well proves it gone.
// approved and p are the run's changes, as far as they are known, and its progress.
func PutBack(s *tfstate.State, before *tfstate.State, approved []tfplan.Change, p *tfplan.Progress) []Edit {
	forgotten, imported := map[string]bool{}, map[string]bool{}
	for _, c := range approved {
		forgotten[c.Address] = forgotten[c.Address] || c.Action == tfplan.Forget
		imported[c.Address] = imported[c.Address] || c.Import
	}
	var edits []Edit
	for _, old := range before.Objects() {
		// A release of the same name may be on another cluster. It is the old one only if a move has
		// brought it to its address: if it was not there before, and was neither created nor imported.
		isOld := func(o *tfstate.Object) bool {
			return old.NamesSameObject(o) && (o.Address() == old.Address() ||
				!old.NamesSameObject(before.Find(o.Address())) &&
					!p.Steps(o.Address()).Creating && !imported[o.Address()])
		}
		if !TypeOf(old.Type()).GoneOn401 || forgotten[old.Address()] || slices.ContainsFunc(s.Objects(), isOld) {
			continue
		}
		s.PutBeside(old) // a create-before-destroy may have put another at its address
		edits = append(edits, Edit{CredentialExpiry, old.Address()})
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
func TaintAgain(s *tfstate.State, addresses []string) (edits []Edit) {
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
