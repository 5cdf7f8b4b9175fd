package rules

import (
	"slices"

	"github.com/tidwall/gjson"

	"tfmend/internal/tfstate"
)

var failedUpdate = Rule{
	Name: FailedUpdate, Action: "restored",
	Edit: "its update failed, yet the state held the new values; restored its state",
}

// RollBack puts the instances whose update failed back as they are in before,
// so that a plan shows their change again. s must be as the failed apply left it. An
// instance whose id changed is left alone.
func RollBack(s *tfstate.State, before *tfstate.State, failed []string) []Edit {
	var edits []Edit
	for _, address := range failed {
		o := s.Find(address)
		if o == nil {
			continue
		}
		if old := before.SameObject(o); old != nil && !o.SameValues(old) {
			edits = append(edits, restore(o, old))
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
func Releases(s *tfstate.State) []Release {
	var releases []Release
	for _, o := range s.Objects() {
		if TypeOf(o.Type()).StoresFailedUpdate && o.Deposed() == "" {
			releases = append(releases, Release{o.Address(), o.Text()})
		}
	}
	return releases
}

// RollBackReleases is [RollBack] for a run whose output was lost, or after
// which others have written. Every update that reaches the cluster shows in the
// release's metadata, so one with new inputs and no such sign is one whose update
// failed. If addresses are given, only those are looked at.
func RollBackReleases(s *tfstate.State, releases []Release, addresses ...string) []Edit {
	before := tfstate.Empty()
	for _, r := range releases {
		before.PutText(r.Address, r.Instance)
	}
	var edits []Edit
	for _, o := range s.Objects() {
		if !TypeOf(o.Type()).StoresFailedUpdate || o.Deposed() != "" || o.Tainted() ||
			addresses != nil && !slices.Contains(addresses, o.Address()) {
			continue
		}
		old := before.SameObject(o)
		if old != nil && o.Get("schema_version").Raw == old.Get("schema_version").Raw &&
			!upgradedSince(o, old) && hasOtherInputs(o, old) {
			edits = append(edits, restore(o, old))
		}
	}
	return edits
}

func restore(o *tfstate.Object, old *tfstate.Object) Edit {
	o.TakeValues(old)
	return Edit{FailedUpdate, o.Address()}
}

// upgradedSince reports whether the cluster has deployed another release than it
// had: the state is then telling the truth. A replaced release starts again at
// revision 1, so the revision is not the only sign.
func upgradedSince(o *tfstate.Object, old *tfstate.Object) bool {
	signs := []string{"revision", "first_deployed", "namespace", "version", "values"}
	return o.Get("attributes.status").Str == "deployed" && slices.ContainsFunc(signs, func(name string) bool {
		was, is := metadata(old, name), metadata(o, name)
		return was != "" && is != "" && was != is
	})
}

// metadata returns a field of a release's metadata, which is a list in version 2 of the
// helm provider and an object in version 3.
func metadata(o *tfstate.Object, name string) string {
	return o.Get("attributes.metadata.0."+name).String() + o.Get("attributes.metadata."+name).String()
}

// hasOtherInputs reports whether a release differs from old in any attribute but those that a refresh rewrites.
func hasOtherInputs(o *tfstate.Object, old *tfstate.Object) bool {
	computed := []string{"metadata", "status", "manifest", "resources"}
	was := old.Get("attributes").Map()
	for name, value := range o.Get("attributes").Map() {
		if !slices.Contains(computed, name) && !tfstate.SameJSON(value.Raw, was[name].Raw) &&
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
