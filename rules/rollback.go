package rules

import (
	"slices"

	"tfmend/internal/addr"

	"github.com/tidwall/gjson"
)

var failedUpdate = Rule{
	Name: FailedUpdate, Action: "restored",
	Edit: "its update failed, yet the state held the new values; restored its state",
}

// RollBack puts the instances whose update failed back as they are in before,
// so that a plan shows their change again. s must be as the failed apply left it. An
// instance whose id changed is left alone.
func (s *State) RollBack(before *State, failed []string) []Edit {
	var edits []Edit
	for _, address := range failed {
		o := s.Find(address)
		if o == nil {
			continue
		}
		if old := before.SameObject(o); old != nil && !o.SameValues(old) {
			edits = append(edits, o.restore(old))
		}
	}
	return edits
}

// Release is a helm release as it was before an apply. It is stored, so that
// the next run can finish a roll-back that a killed one could not.
type Release struct {
	Address string `json:"address"`
	// Instance is the text of its entry in the state.
	Instance string `json:"instance"`
}

// Releases returns the state's helm releases.
func (s *State) Releases() []Release {
	var releases []Release
	for _, o := range s.Objects() {
		if TypeOf(o.typ).StoresFailedUpdate && o.deposed == "" {
			releases = append(releases, Release{o.address, o.json})
		}
	}
	return releases
}

// RollBackReleases is [State.RollBack] for a run whose output was lost, or after
// which others have written. Every update that reaches the cluster shows in the
// release's metadata, so one with new inputs and no such sign is one whose update
// failed. If addresses are given, only those are looked at.
func (s *State) RollBackReleases(releases []Release, addresses ...string) []Edit {
	before := &State{current: map[string]*Object{}}
	for _, r := range releases {
		o := &Object{address: r.Address, typ: addr.Type(r.Address), json: r.Instance}
		before.objects, before.current[r.Address] = append(before.objects, o), o
	}
	var edits []Edit
	for _, o := range s.Objects() {
		if !TypeOf(o.typ).StoresFailedUpdate || o.deposed != "" || o.Tainted() ||
			addresses != nil && !slices.Contains(addresses, o.address) {
			continue
		}
		old := before.SameObject(o)
		if old != nil && o.get("schema_version").Raw == old.get("schema_version").Raw &&
			!o.upgradedSince(old) && o.hasOtherInputs(old) {
			edits = append(edits, o.restore(old))
		}
	}
	return edits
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
		if old.deposed == "" && o.ID() != "" && o.namesSameObject(old) {
			if found != nil {
				return nil
			}
			found = old
		}
	}
	return found
}

func (o *Object) restore(old *Object) Edit {
	o.TakeValues(old)
	return Edit{FailedUpdate, o.address}
}

// upgradedSince reports whether the cluster has deployed another release than it
// had: the state is then telling the truth. A replaced release starts again at
// revision 1, so the revision is not the only sign.
func (o *Object) upgradedSince(old *Object) bool {
	signs := []string{"revision", "first_deployed", "namespace", "version", "values"}
	return o.get("attributes.status").Str == "deployed" && slices.ContainsFunc(signs, func(name string) bool {
		was, is := old.metadata(name), o.metadata(name)
		return was != "" && is != "" && was != is
	})
}

// metadata returns a field of a release's metadata, which is a list in version 2 of the
// helm provider and an object in version 3.
func (o *Object) metadata(name string) string {
	return o.get("attributes.metadata.0."+name).String() + o.get("attributes.metadata."+name).String()
}

// hasOtherInputs reports whether a release differs from old in any attribute but those that a refresh rewrites.
func (o *Object) hasOtherInputs(old *Object) bool {
	computed := []string{"metadata", "status", "manifest", "resources"}
	was := old.get("attributes").Map()
	for name, value := range o.get("attributes").Map() {
		if !slices.Contains(computed, name) && !sameJSON(value.Raw, was[name].Raw) &&
			(!blank(value) || !blank(was[name])) {
			return true
		}
	}
	return false
}

// blank is true of null and the empty collections, which providers mix up.
func blank(v gjson.Result) bool {
	return v.Type == gjson.Null || v.IsArray() && len(v.Array()) == 0 || v.IsObject() && len(v.Map()) == 0
}
