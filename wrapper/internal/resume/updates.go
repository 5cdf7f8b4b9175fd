package resume

import (
	"maps"
	"slices"
	"strings"

	"tfmend/internal/addr"
	"tfmend/internal/tfstate"
	"tfmend/rules"
)

// checkUnreadable stops for the updates and deletes that were cut off, and of which no refresh could tell enough.
func checkUnreadable(a *attempt) error {
	written := a.changes.where(func(c change) bool {
		return c.status == cutOff && c.Updating && c.writeOnly && !rules.UpdatedNothing(a.Errors, c.Address)
	})
	provisioned := a.changes.where(func(c change) bool {
		return c.status == cutOff && c.Provisioning && c.inDelete() && !c.failedByItself()
	})
	return merge(
		stopFor(written, "resource", "a write-only value may or may not have reached %s, and no plan will show which",
			"To be sure, raise its write-only version and"),
		stopFor(provisioned, "resource", "the destroy-time provisioner of %s has run, and would run a second time",
			"To run it again"))
}

// decideCutOff goes by what the refresh saw. An update or a delete of which nothing shows is sent as it
// was approved, so that it reverts nobody's later change. An update that shows is finished only if it is a
// single write. Any other may lack a last write that no plan would show, such as the start of an instance.
func decideCutOff(a *attempt, seen *tfstate.State) error {
	var partial []string
	var pending []error
	for i, c := range a.changes {
		old, now := c.object, seen.Find(c.Address)
		oneWrite := rules.TypeOf(addr.Type(c.Address)).OneWrite
		switch {
		case c.status != waiting && isPending(now):
			pending = append(pending, stopPending(now))
		case c.status != cutOff || c.Deposed != "":
		case c.inDelete():
			if now != nil && len(c.deposing) == 0 && !oneWrite && compare(old, old, now) != (difference{}) {
				partial = append(partial, c.Address)
			}
		case !c.Updating, c.writeOnly, c.updatedButForIdentity():
		case old == nil && c.Import && oneWrite: // it is imported again, as it now is
		case old == nil || now == nil || !old.SameValues(a.Before.SameObject(old)) || otherObject(old, now):
			partial = append(partial, c.Address)
		default:
			d := compare(old, a.Unrepaired.Find(c.Address), now)
			// Only a saved plan tells someone's later change from the drift that the plan was to correct.
			explained := !d.other || oneWrite && a.saved != nil && (d.written || d.unwritten)
			waited := slices.ContainsFunc(a.Errors, func(e rules.Diagnostic) bool {
				return e.Address == c.Address && rules.FailedInWait(e)
			})
			if explained && oneWrite && d.written && !d.unwritten && !d.neither {
				a.changes[i].status = landed
			} else if !explained || d.written || d.computed || d.neither || waited {
				partial = append(partial, c.Address)
			}
		}
	}
	return merge(merge(pending...), stopFor(partial, "resource", "the change of %s was cut off, and the object "+
		"is no longer as it was; a step that no plan shows may be missing", "Check the object, and then"))
}

// difference says what kinds of leaf a refresh has found in an object whose update was cut off.
type difference struct {
	// Of the leaves that the update changes: some have the new value, some the old, and some neither.
	written, unwritten, neither bool
	// computed is set if one that the plan left unknown has moved, and other if any of the rest has.
	computed, other bool
}

// compare takes the object before the update, as its provider stored it on failing, and as it is now. Providers
// on the older SDK store the planned values. The others store the old ones, so that any change counts as other.
func compare(old, stored, now *tfstate.Object) (d difference) {
	if stored == nil {
		stored = old
	}
	was, planned, is := old.Leaves(), stored.Leaves(), now.Leaves()
	paths := maps.Clone(was)
	maps.Copy(paths, planned)
	maps.Copy(paths, is)
	for path := range paths {
		switch moved := !tfstate.SameLeaf(was[path], is[path]); {
		case path == "metadata.0.resource_version": // a controller moves it too
		case planned[path] == "null" && moved:
			d.computed = true
		case tfstate.SameLeaf(was[path], planned[path]):
			d.other = d.other || moved
		case !moved:
			d.unwritten = true
		case tfstate.SameLeaf(planned[path], is[path]):
			d.written = true
		default:
			d.neither = true
		}
	}
	return d
}

func isPending(o *tfstate.Object) bool {
	return o != nil && o.Type() == helmRelease && strings.HasPrefix(o.Attribute("status").Str, "pending-")
}

// stopPending gives the command that frees a release.
func stopPending(release *tfstate.Object) Stop {
	name, namespace := release.Attribute("name").Str, release.Attribute("namespace").Str
	undo := helmCommand("rollback", name, namespace)
	if release.Attribute("status").Str == "pending-install" {
		undo = helmCommand("uninstall", name, namespace)
	}
	s := stop([]string{release.Address()}, "a Helm operation was cut off, and left its release pending")
	s.next = []option{{"To see", helmCommand("history", name, namespace)}, {"If nobody is working on it", undo}}
	return s
}
