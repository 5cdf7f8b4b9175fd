package wrapper

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"tfmend/rules"
	"tfmend/wrapper/internal/hclfile"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/state"
)

// checkBlankState is the one check that can keep Terraform from running: after a
// kill between emptying the state and filling it, it would create everything anew.
func (r *run) checkBlankState() error {
	store, err := r.store()
	if err != nil || !r.cmd.Plans() {
		return nil
	}
	switch blank, torn := store.Blank(); {
	case torn && store.BackupHint() != "":
		return fmt.Errorf("%s was left empty by a run that was killed%s; or remove it to start from nothing", store.Path, store.BackupHint())
	case blank && !r.inCoderBuild(): // a workspace's first build may be given an empty file
		r.console.Warn("%s is empty, so Terraform takes it that nothing exists yet%s", store.Path, store.BackupHint())
	}
	return nil
}

// prepare does what comes before the user's command. For an apply it returns
// the state that the apply starts from, or nil if that is not known.
func (r *run) prepare() *rules.State {
	switch {
	case r.hosted():
	case r.cmd.PlanFile() != "":
		// Any write would make the plan stale, so there is nothing to mend.
		before, err := r.savedPlanState()
		if errors.Is(err, planfile.ErrOpaque) {
			// An encrypted plan is not resumed, but its failed updates are put back.
			var snap *state.Snapshot
			if snap, err = r.readState(); err == nil {
				before = snap.State
			}
		}
		if err != nil {
			r.stepAside("the plan file "+r.cmd.PlanFile(), err)
		}
		return before
	case r.cmd.Plans() && (r.cmd.Applies() || r.rules.On(rules.NullIdentity) || r.rules.On(rules.FailedUpdate)):
		return r.checkState()
	}
	return nil
}

func (r *run) savedPlanState() (*rules.State, error) {
	plan, err := r.savedPlan()
	if err != nil {
		return nil, err
	}
	return stateOf(plan)
}

func stateOf(plan *planfile.File) (*rules.State, error) {
	data, err := plan.State()
	if err != nil {
		return nil, err
	}
	return rules.ParseState(data)
}

// checkState mends known damage. Whatever goes wrong here, Terraform still runs.
func (r *run) checkState() *rules.State {
	store, err := r.store()
	if err != nil {
		r.stepAside("the backend", err)
		return nil
	}
	// An apply needs the whole state anyway, to roll back to.
	if !r.cmd.Applies() && store.SurelyClean() {
		return nil
	}
	snap, err := r.readState()
	if err != nil {
		r.stepAside("the state", err)
		return nil
	}
	if err := r.saveEdits(snap, r.findDamage(snap)); err != nil {
		r.console.Warn("%v", err)
		r.journals = nil // they are still owed
	}
	return snap.State
}

// findDamage applies to snap the rules that need no error to go on.
func (r *run) findDamage(snap *state.Snapshot, reported ...string) []rules.Edit {
	var edits []rules.Edit
	if r.rules.On(rules.FailedUpdate) {
		store, _ := r.store() // snap was read from it
		r.journals = store.Journals(snap.State)
		for _, j := range r.journals {
			edits = append(edits, snap.RollBackReleases(j.Releases)...)
		}
	}
	if r.rules.On(rules.NullIdentity) {
		edits = append(edits, snap.DropNullIdentities(reported...)...)
	}
	return edits
}

// closeJournals is for after a command that succeeded, and so held the lock
// after the journals' runs had let go of it. A killed run's Terraform may still
// have been writing when the state was first checked, so it is checked again.
func (r *run) closeJournals() error {
	if len(r.journals) == 0 || r.erroredState() != nil {
		return nil
	}
	snap, err := r.readState()
	if err != nil {
		return nil // the journals stay for the next run
	}
	var edits []rules.Edit
	for _, j := range r.journals {
		edits = append(edits, snap.RollBackReleases(j.Releases)...)
	}
	if err := r.saveEdits(snap, edits); err != nil {
		return err
	}
	for _, j := range r.journals {
		j.Discard()
	}
	if len(edits) > 0 {
		return errors.New("an earlier run stored a failed update while this one waited, so this one missed that change; run it again")
	}
	return nil
}

// warnOfProviderFaults reads the lock file that init has just written.
func (r *run) warnOfProviderFaults() {
	for _, line := range r.providerFaults() {
		r.console.Warn("%s", line)
	}
}

func (r *run) providerFaults() []string {
	text, _ := os.ReadFile(r.path(hclfile.LockFile)) // there is none without providers
	versions, _ := hclfile.Providers(text)           // init reports a bad one
	var lines []string
	for _, source := range slices.Sorted(maps.Keys(versions)) {
		if line, found := rules.ProviderFault(source, versions[source]); found {
			lines = append(lines, line)
		}
	}
	return lines
}
