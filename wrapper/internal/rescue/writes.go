package rescue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/internal/words"
	"tfmend/wrapper/internal/state"
)

// writeEvidence is the part of a [Record] that tells whether a stored state is the run's last write.
type writeEvidence struct {
	// Lineage is that of the state that the run started from, or "".
	Lineage string `json:"lineage"`
	// Written is the serial of the run's last write to the backend, or of the state that it started from if
	// it made none. Where that is not known for sure it is a lower number, never a higher one.
	Written uint64 `json:"written"`
	// Counted is set if the run's failed saves could be counted, so that Written is meant to be exact.
	Counted bool `json:"counted,omitempty"`
	// Start is the serial of the state that the run started from.
	Start uint64 `json:"start"`
	// Changed holds each address that the run may have changed, with the fingerprints of the ids that it had before.
	Changed map[string][]string `json:"changed"`
	// Updated are those of the addresses that it changed in place, so that each of its writes has an object there.
	Updated []string `json:"updated"`
	// Before holds each address and output that it changed or refreshed, with the fingerprint of its earlier values.
	Before map[string]string `json:"refreshed"`
}

// checkStored fails unless the backend's state is the run's last write, so that file can replace it with nothing
// lost. locked is set if the run still holds the lock.
//
// Terraform saves every 20 seconds during an apply, so the state may be one that nobody has seen. Its serial must be
// that of the last save that succeeded. But someone who writes with -lock=false, from the state before that save,
// gives theirs the same serial. So its content must also be what the run could have saved.
//
// A caveat means that the run's lock is in place and nothing points to another writer, yet one cannot be ruled out.
func (r *writeEvidence) checkStored(stored, file *tfstate.State, locked bool) (caveat string, err error) {
	switch {
	case absent(stored) && r.Lineage == "":
		return "", nil
	case absent(stored):
		return "", refuse("the backend no longer has the state that this run started from")
	case stored.Lineage != file.Lineage:
		return "", refuse("the backend's state is of another lineage (%q, and the file's is %q)", stored.Lineage,
			file.Lineage)
	case file.Serial < r.Start:
		return "", refuse("the file is older than the state that this run started from")
	case stored.Lineage == r.Lineage && stored.Serial == r.Start:
		return "", nil
	}
	foreign, unsure := r.explain(stored, file)
	switch {
	case len(foreign) > 0:
		return "", refuse("the backend has moved on: it has a change to %s that is not this run's", words.List(foreign))
	case stored.Serial >= file.Serial || stored.Serial != r.Written && (r.Counted || !locked):
		return "", refuse("the backend has moved on to serial %d, which is not provably this run's last write",
			stored.Serial)
	case len(unsure) > 0:
		return "the backend has values for " + words.List(unsure) + " that are neither those from before the run nor " +
			"the file's; the run may have read them as drift, or someone else may have written them", nil
	case stored.Serial != r.Written:
		return fmt.Sprintf("the backend's serial %d looks like one of this run's saves, but those could not be counted, "+
			"so someone may have removed objects from it with -lock=false", stored.Serial), nil
	}
	return "", nil
}

// absent reports whether there is no state. Terraform pulls that as one without a lineage.
func absent(s *tfstate.State) bool { return s == nil || s.Lineage == "" && len(s.Objects()) == 0 }

// noteChanges records what the run did to each address, for [writeEvidence.explain]. file may be nil.
func (r *writeEvidence) noteChanges(start, file *tfstate.State, begun []tfplan.Change) {
	r.Changed, r.Before = map[string][]string{}, map[string]string{}
	before, after := contentOf(start), contentOf(file)
	for _, d := range differences(before, after) {
		r.Before[d.Address] = before.values(d.Address)
		was, is := ids(before.objects[d.Address]), ids(after.objects[d.Address])
		// With the same object there, it was only refreshed, unless it is among the changes.
		if file != nil && !slices.Equal(was, is) {
			r.Changed[d.Address] = was
		}
	}
	for _, c := range begun {
		from := cmp.Or(c.MovedFrom, c.Address)
		r.Before[c.Address] = before.values(from)
		r.Changed[from], r.Changed[c.Address] = ids(before.objects[from]), ids(before.objects[from])
		if c.Action == tfplan.Update {
			r.Updated = append(r.Updated, c.Address)
		}
	}
}

// explain goes through the differences between stored and file. foreign lists those that the run cannot have caused.
// unsure lists the objects that it updated after a refresh whose result is not known.
func (r *writeEvidence) explain(stored, file *tfstate.State) (foreign, unsure []string) {
	theirs, ours := contentOf(stored), contentOf(file)
	for _, d := range differences(theirs, ours) {
		if r.Before[d.Address] == theirs.values(d.Address) {
			continue
		}
		earlier, changed := r.Changed[d.Address]
		updated := slices.Contains(r.Updated, d.Address)
		// An object may be one that the file has too, before it was deposed or tainted, or an old one that is gone since.
		unexplained := slices.DeleteFunc(slices.Clone(theirs.objects[d.Address]), func(o *tfstate.Object) bool {
			return slices.ContainsFunc(ours.objects[d.Address], func(p *tfstate.Object) bool {
				return o.SameValues(p) && (!o.Tainted() || p.Tainted())
			}) || !updated && slices.Contains(earlier, id(o))
		})
		isNew := func(o *tfstate.Object) bool {
			return !slices.Contains(slices.Concat(earlier, ids(ours.objects[d.Address])), id(o))
		}
		switch {
		case !changed, updated && (!d.InBackend || slices.ContainsFunc(unexplained, isNew)):
			foreign = append(foreign, d.Address)
		case len(unexplained) > 0 && updated:
			unsure = append(unsure, d.Address)
		case len(unexplained) > 0:
			foreign = append(foreign, d.Address)
		}
	}
	return foreign, unsure
}

// A Difference is an address at which errored.tfstate is unlike the backend's state.
type Difference struct {
	Address string
	// InBackend and InFile say which of them has an object or an output there.
	InBackend, InFile bool
}

// differences compares the managed objects and the outputs of two states.
func differences(stored, file content) (found []Difference) {
	same := func(a, b *tfstate.Object) bool {
		return a.Deposed() == b.Deposed() && a.Tainted() == b.Tainted() && a.SameValues(b)
	}
	for _, address := range keysOfBoth(stored.objects, file.objects) {
		if a, b := stored.objects[address], file.objects[address]; !slices.EqualFunc(a, b, same) {
			found = append(found, Difference{address, len(a) > 0, len(b) > 0})
		}
	}
	for _, address := range keysOfBoth(stored.outputs, file.outputs) {
		if a, b := stored.outputs[address], file.outputs[address]; a != b {
			found = append(found, Difference{address, a != "", b != ""})
		}
	}
	return found
}

func keysOfBoth[V any](a, b map[string]V) []string {
	return words.Distinct(slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b)))
}

// ids returns fingerprints, as an id may be a secret.
func ids(objects []*tfstate.Object) (fingerprints []string) {
	for _, o := range objects {
		fingerprints = append(fingerprints, id(o))
	}
	return fingerprints
}

func id(o *tfstate.Object) string { return state.Fingerprint([]byte(o.ID())) }

// content is a state's objects and the JSON of its outputs, by address. A current object is listed
// with those that were deposed from its address.
type content struct {
	objects map[string][]*tfstate.Object
	outputs map[string]string
}

func contentOf(s *tfstate.State) content {
	c := content{map[string][]*tfstate.Object{}, map[string]string{}}
	for _, o := range s.Objects() {
		c.objects[o.Address()] = append(c.objects[o.Address()], o)
	}
	for name, value := range state.Outputs(s) {
		c.outputs["output."+name] = value.Get("@ugly").Raw // no resource's address starts so, as "output" is not a type
	}
	return c
}

// values returns a fingerprint of what is at an address.
func (c content) values(address string) string {
	text := []byte(c.outputs[address])
	for _, o := range c.objects[address] {
		text = appendSet(fmt.Appendln(text, o.Deposed(), o.Tainted()), "", o.Attribute(""))
	}
	return state.Fingerprint(text)
}

// appendSet writes out the values that are set. The first refresh after a create often turns a null into an empty value.
func appendSet(text []byte, path string, value gjson.Result) []byte {
	if value.Type != gjson.JSON {
		if value.String() != "" {
			text = fmt.Appendln(text, path, value.Raw)
		}
		return text
	}
	value.ForEach(func(key, inner gjson.Result) bool {
		text = appendSet(text, path+"."+key.String(), inner)
		return true
	})
	return text
}
