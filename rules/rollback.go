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
// so that a plan shows their change again. With helmOnly it leaves every type
// that a refresh would correct. An instance whose id changed is left alone.
func (s *State) RollBack(before *State, failed []string, helmOnly bool) []Edit {
	var edits []Edit
	for _, address := range failed {
		o := s.find(address)
		if o == nil || helmOnly && o.typ != helmRelease {
			continue
		}
		if old := before.sameObject(o); old != nil && !o.sameValues(old) && !o.upgradedSince(old) {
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

// RollBackReleases is [State.RollBack] for a run whose output was lost. Every
// update that reaches the cluster makes a new revision, so a release with new
// inputs and no new revision is one whose update failed.
func (s *State) RollBackReleases(releases []Release) []Edit {
	before := &State{current: map[string]*object{}}
	for _, r := range releases {
		o := &object{address: r.Address, typ: helmRelease, json: r.Instance}
		before.objects, before.current[r.Address] = append(before.objects, o), o
	}
	var edits []Edit
	for _, o := range s.all() {
		if o.typ != helmRelease || o.deposed != "" || o.tainted() {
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

// upgradedSince reports whether a helm release is at another revision than it
// was, and that revision was deployed: the state is then telling the truth.
func (o *object) upgradedSince(old *object) bool {
	return o.typ == helmRelease && o.revision() != 0 && o.revision() != old.revision() &&
		o.get("attributes.status").Str == "deployed"
}

// revision reads a list in provider 2 and an object in provider 3.
func (o *object) revision() int64 {
	return max(o.get("attributes.metadata.0.revision").Int(), o.get("attributes.metadata.revision").Int())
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
