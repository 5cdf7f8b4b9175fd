package rescue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/internal/words"
	"tfmend/wrapper/internal/state"
)

// checkStored fails unless the backend's state is the run's last write, so that file can replace it with nothing
// lost. locked is set if the run still holds the lock.
//
// Terraform saves every 20 seconds during an apply, so the state may be one that nobody has seen. Its serial must be
// that of the last save that succeeded. But someone who writes with -lock=false, from the state before that save,
// gives theirs the same serial. So its content must also be what the run could have saved.
//
// A caveat means that the run's lock is in place and nothing points to another writer, yet one cannot be ruled out.
func (r *Record) checkStored(stored, file *tfstate.State, locked bool) (caveat string, err error) {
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

// noteChanges records what the run did to each address, for [Record.explain]. file may be nil.
func (r *Record) noteChanges(run Run, file *tfstate.State) {
	before, after := contentOf(run.Before), contentOf(file)
	for _, d := range differences(run.Before, file) {
		r.Before[d.Address] = before.values(d.Address)
		was, is := ids(before.objects[d.Address]), ids(after.objects[d.Address])
		// With the same object there, it was only refreshed, unless it is among the changes.
		if file != nil && !slices.Equal(was, is) {
			r.Changed[d.Address] = was
		}
	}
	for _, c := range run.Begun {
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
func (r *Record) explain(stored, file *tfstate.State) (foreign, unsure []string) {
	theirs, ours := contentOf(stored), contentOf(file)
	for _, d := range differences(stored, file) {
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
func differences(stored, file *tfstate.State) (found []Difference) {
	theirs, ours := byAddress(stored), byAddress(file)
	same := func(a, b *tfstate.Object) bool {
		return a.Deposed() == b.Deposed() && a.Tainted() == b.Tainted() && a.SameValues(b)
	}
	for _, address := range words.Distinct(slices.AppendSeq(slices.Collect(maps.Keys(theirs)), maps.Keys(ours))) {
		if !slices.EqualFunc(theirs[address], ours[address], same) {
			found = append(found, Difference{address, len(theirs[address]) > 0, len(ours[address]) > 0})
		}
	}
	stores, holds := state.Outputs(stored), state.Outputs(file)
	for _, name := range words.Distinct(slices.AppendSeq(slices.Collect(maps.Keys(stores)), maps.Keys(holds))) {
		if a, b := stores[name], holds[name]; a.Get("@ugly").Raw != b.Get("@ugly").Raw {
			found = append(found, Difference{outputPrefix + name, a.Exists(), b.Exists()})
		}
	}
	return found
}

// outputPrefix makes an output's address. No resource's can start so, as "output" is not a type.
const outputPrefix = "output."

// byAddress groups each current object with those that were deposed from its address.
func byAddress(s *tfstate.State) map[string][]*tfstate.Object {
	grouped := map[string][]*tfstate.Object{}
	for _, o := range s.Objects() {
		grouped[o.Address()] = append(grouped[o.Address()], o)
	}
	return grouped
}

// ids returns fingerprints, as an id may be a secret.
func ids(objects []*tfstate.Object) (fingerprints []string) {
	for _, o := range objects {
		fingerprints = append(fingerprints, id(o))
	}
	return fingerprints
}

func id(o *tfstate.Object) string { return state.Fingerprint([]byte(o.ID())) }

// content is a state's objects and outputs.
type content struct {
	objects map[string][]*tfstate.Object
	outputs map[string]gjson.Result
}

func contentOf(s *tfstate.State) content { return content{byAddress(s), state.Outputs(s)} }

// values returns a fingerprint of what is at an address.
func (c content) values(address string) string {
	if name, ok := strings.CutPrefix(address, outputPrefix); ok {
		return state.Fingerprint([]byte(c.outputs[name].Get("@ugly").Raw))
	}
	var text []byte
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
