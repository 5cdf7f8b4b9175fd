package rules

import (
	"slices"

	"github.com/tidwall/gjson"
)

// helmRelease is the type whose refresh does not read its inputs back, so that
// a failed update stored as done is lost for good rather than until the next plan.
const helmRelease = "helm_release"

// valueKeys describe the remote object. An instance's other keys (index,
// dependencies, status) describe its place in the configuration, and are right
// as the failed run left them.
var valueKeys = []string{"schema_version", "attributes", "sensitive_attributes", "identity_schema_version", "identity", "private"}

// RollBack puts the instances whose update failed back as they are in before,
// so that a plan shows their change again. s must be as the failed apply left it. An
// instance whose id changed is left alone.
func (s *State) RollBack(before *State, failed []string) []Edit {
	var edits []Edit
	for _, address := range failed {
		o := s.find(address)
		if o == nil {
			continue
		}
		if old := before.sameObject(o); old != nil && !o.sameValues(old) {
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
	for _, o := range s.all() {
		if o.typ == helmRelease && o.deposed == "" {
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
	before := &State{current: map[string]*object{}}
	for _, r := range releases {
		o := &object{address: r.Address, typ: helmRelease, json: r.Instance}
		before.objects, before.current[r.Address] = append(before.objects, o), o
	}
	var edits []Edit
	for _, o := range s.all() {
		if o.typ != helmRelease || o.deposed != "" || o.tainted() || addresses != nil && !slices.Contains(addresses, o.address) {
			continue
		}
		old := before.sameObject(o)
		if old != nil && o.get("schema_version").Raw == old.get("schema_version").Raw &&
			!o.upgradedSince(old) && o.hasOtherInputs(old) {
			edits = append(edits, o.restore(old))
		}
	}
	return edits
}

// sameObject finds o in an earlier state: at its address, or, if it has been
// moved since, as the only object of its type with its id.
func (s *State) sameObject(o *object) *object {
	if old := s.find(o.address); old != nil {
		if old.id() != o.id() {
			return nil
		}
		return old
	}
	var found *object
	for _, old := range s.all() {
		// A release's id is its name, which is unique only in its namespace.
		if old.typ == o.typ && old.deposed == "" && o.id() != "" && old.id() == o.id() &&
			old.get("attributes.namespace").Raw == o.get("attributes.namespace").Raw {
			if found != nil {
				return nil
			}
			found = old
		}
	}
	return found
}

func (o *object) restore(old *object) Edit {
	for _, key := range valueKeys {
		o.set(key, old.get(key).Raw)
	}
	return Edit{FailedUpdate, o.address}
}

// upgradedSince reports whether the cluster has deployed another release than it
// had: the state is then telling the truth. A replaced release starts again at
// revision 1, so the revision is not the only sign.
func (o *object) upgradedSince(old *object) bool {
	return o.get("attributes.status").Str == "deployed" &&
		slices.ContainsFunc([]string{"revision", "first_deployed", "namespace", "version", "values"}, func(name string) bool {
			was, is := old.metadata(name), o.metadata(name)
			return was != "" && is != "" && was != is
		})
}

// metadata reads a list in provider 2 and an object in provider 3.
func (o *object) metadata(name string) string {
	return o.get("attributes.metadata.0."+name).String() + o.get("attributes.metadata."+name).String()
}

// hasOtherInputs ignores what a refresh rewrites.
func (o *object) hasOtherInputs(old *object) bool {
	computed := []string{"metadata", "status", "manifest", "resources"}
	was := old.get("attributes").Map()
	for name, value := range o.get("attributes").Map() {
		if !slices.Contains(computed, name) && !sameJSON(value.Raw, was[name].Raw) && (!blank(value) || !blank(was[name])) {
			return true
		}
	}
	return false
}

// blank is true of null and the empty collections, which providers mix up.
func blank(v gjson.Result) bool {
	return v.Type == gjson.Null || v.IsArray() && len(v.Array()) == 0 || v.IsObject() && len(v.Map()) == 0
}
