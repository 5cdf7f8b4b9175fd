package wrapper

import (
	"errors"
	"fmt"

	"tfmend/rules"
	"tfmend/wrapper/internal/state"
)

// noteStateLeft is for before a wait, in which the lock is free. A backend that
// cannot be read by then has kept the lock, or was never written.
func (r *run) noteStateLeft(a *attempt) {
	if a.Progress.Began() && !a.unsaved && !a.locked {
		if snap, err := r.readState(); err == nil {
			a.left = snap.State
		}
	}
}

// readStateAfter reads the state, and notes if someone has written it since a did.
func (r *run) readStateAfter(a *attempt) (*state.Snapshot, error) {
	snap, err := r.readState()
	if err == nil && a.left != nil && (snap.State == nil || snap.Serial != a.left.Serial) {
		a.foreign = true
	}
	return snap, err
}

// rollBackWithoutRetry puts back every failed update after a credential error,
// and those of helm releases after any other.
func (r *run) rollBackWithoutRetry(a *attempt) error {
	expired, failed := a.has(rules.CredentialExpiry), a.failedReleases()
	if expired {
		failed = a.Progress.FailedUpdates()
	}
	if a.rolledBack || a.unsaved || r.hosted() || !r.rules.On(rules.FailedUpdate) || len(failed) == 0 && (!a.blind || len(a.before.Releases()) == 0) {
		return nil
	}
	snap, err := r.readStateAfter(a)
	if err == nil && a.before == nil {
		err = errors.New("the state before the apply is not known")
	}
	if err != nil {
		return fmt.Errorf("%s; run `%s`, and check that the next plan shows the change",
			about(failed, fmt.Sprintf("the update failed, and may be stored as done: %v", err)), r.mendStateCommand())
	}
	return r.settle(a, snap, r.rollBack(a, snap, failed))
}

// rollBack edits snap so that it no longer claims these updates of a's.
func (r *run) rollBack(a *attempt, snap *state.Snapshot, failed []string) []rules.Edit {
	switch {
	case !r.rules.On(rules.FailedUpdate) || a.before == nil || snap.State == nil || a.before.Lineage != snap.Lineage:
		return nil
	case a.blind:
		return snap.RollBackReleases(a.before.Releases())
	case a.foreign:
		// The other run refreshed, which corrects every other type, and may have
		// upgraded the release itself.
		return snap.RollBackReleases(a.before.Releases(), failed...)
	default:
		return snap.RollBack(a.before, failed)
	}
}

// settle saves the edits that follow a failed attempt. If it cannot, the
// attempt's journal stays for the next run.
func (r *run) settle(a *attempt, snap *state.Snapshot, edits []rules.Edit) error {
	a.rolledBack = true
	if err := r.saveEdits(snap, edits); err != nil {
		return err
	}
	a.journal.Discard()
	return nil
}
