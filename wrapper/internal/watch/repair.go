package watch

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/internal/words"
	"tfmend/rules"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/repair"
	"tfmend/wrapper/internal/report"
	"tfmend/wrapper/internal/rescue"
	"tfmend/wrapper/internal/state"
)

// repairer has package repair edit the state, and announces what it did.
type repairer struct {
	store  *state.Store
	rules  rules.Set
	report *report.Reporter
	// byHand is the command with which the user can repair this state.
	byHand string
}

func mendCommand(dir config.Dir, cmd config.Command) string {
	if path := cmd.Flags.Value("state"); path != "" {
		return dir.CommandLine("mend", "state", path)
	}
	return dir.CommandLine("mend", "state")
}

// save writes the edits that were made to snap.
func (m repairer) save(snap *state.Snapshot, edits []rules.Edit) error {
	if len(edits) == 0 {
		return nil
	}
	backup, err := repair.Save(m.store, snap)
	if err != nil {
		var addresses []string
		for _, e := range edits {
			addresses = append(addresses, e.Address)
		}
		return fmt.Errorf("cannot repair the state of %s: %w; run `%s` with access to write it",
			words.List(words.Distinct(addresses)), err, m.byHand)
	}
	m.report.Edits(edits, backup)
	return nil
}

// mark is the serial at which an attempt left the state, or nil if that is not known.
type mark *uint64

// markOf notes the state's serial before the refresh command runs, so that another run's write during
// that wait is noticed. It reads the state only if the attempt has written it and has let go of the lock.
func markOf(a Attempt, store *state.Store) mark {
	if a.Progress.Began() && !a.Unfinished.Any() {
		if snap, err := store.Read(); err == nil && snap.State != nil {
			serial := snap.Serial
			return &serial
		}
	}
	return nil
}

func overtaken(left mark, now *tfstate.State) bool {
	return left != nil && (now == nil || now.Serial != *left)
}

// withoutResuming repairs what an attempt did wrong to the state, when it is not resumed.
func (m repairer) withoutResuming(a Attempt, left mark, unfinished rescue.Unfinished) {
	damage := a.damage(nil)
	if unfinished.Unsaved || !damage.Possible() {
		return
	}
	damage.Approved = a.approved()
	failed := damage.FailedUpdates(false)
	snap, err := m.store.Read()
	if err == nil && a.Before == nil {
		err = errors.New("the state before the apply is not known")
	}
	switch {
	case err == nil && overtaken(left, snap.State):
		err = m.settle(a, snap, damage.MendAfterOthers(snap.State, m.rules))
	case err == nil:
		err = m.settle(a, snap, damage.Mend(snap.State, m.rules, false))
	case m.rules.On(rules.FailedUpdate) && (len(failed) > 0 || a.Blind):
		err = fmt.Errorf("%s; run `%s`, and check that the next plan shows the change",
			words.About(failed, fmt.Sprintf("the update failed, and may be stored as done: %v", err)), m.byHand)
	default:
		return
	}
	if err != nil {
		m.report.Fail("%v", err)
	}
}

// checkOwn fails unless now is the state as the attempt left it. For a saved plan
// that includes Terraform's own check that the plan is current, because a
// credential error can come before it, and a remainder always passes it.
func checkOwn(a Attempt, left mark, approved []tfplan.Change, now *tfstate.State) error {
	if overtaken(left, now) {
		return errors.New("another run has written the state since this one failed; plan again and review")
	}
	if a.Plan == nil {
		return nil
	}
	if err := a.Progress.CheckCurrent(approved, a.Before, now, a.gotToWork()); err != nil {
		return fmt.Errorf("%w; make a new plan", err)
	}
	return nil
}

// settle saves the edits that follow a failed attempt. If it cannot, the
// attempt's journal stays for the next run.
func (m repairer) settle(a Attempt, snap *state.Snapshot, edits []rules.Edit) error {
	err := m.save(snap, edits)
	if err == nil {
		a.journal.Discard()
	}
	return err
}

// reported makes the edits that the errors of a command ask for, before it is run again.
func (m repairer) reported(a Attempt) error {
	i := slices.IndexFunc(a.Verdicts, func(v rules.Verdict) bool { return v.Asks(rules.Repair) })
	if i < 0 {
		return nil
	}
	snap, err := m.store.Read()
	if err != nil {
		return fmt.Errorf("cannot read the state: %w", err)
	}
	edits, _ := repair.FindDamage(m.store, snap, m.rules, a.Errors)
	if len(edits) == 0 {
		return fmt.Errorf("the state holds no %s to remove", strings.ReplaceAll(a.Verdicts[i].Rule, "-", " "))
	}
	return m.save(snap, edits)
}
