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
	"tfmend/wrapper/internal/repair"
	"tfmend/wrapper/internal/resume"
	"tfmend/wrapper/internal/state"
)

// mendStateCommand is the command with which the user can repair the job's state.
func mendStateCommand(job *Job) string {
	if path := job.Command.Flags.Value("state"); path != "" {
		return job.Terraform.Dir.CommandLine("mend", "state", path)
	}
	return job.Terraform.Dir.CommandLine("mend", "state")
}

// saveEdits writes the edits that were made to snap, and announces them.
func saveEdits(job *Job, snap *state.Snapshot, edits []rules.Edit) error {
	if len(edits) == 0 {
		return nil
	}
	backup, err := repair.Save(job.Store, snap)
	if err != nil {
		var addresses []string
		for _, e := range edits {
			addresses = append(addresses, e.Address)
		}
		return fmt.Errorf("cannot repair the state of %s: %w; run `%s` with access to write it",
			words.List(words.Distinct(addresses)), err, mendStateCommand(job))
	}
	job.Report.Edits(edits, backup)
	return nil
}

// saveRepairs saves the edits that follow a failed attempt. If it cannot, the
// attempt's journal stays for the next run.
func saveRepairs(job *Job, a Attempt, snap *state.Snapshot, edits []rules.Edit) error {
	err := saveEdits(job, snap, edits)
	if err == nil {
		a.journal.Discard()
	}
	return err
}

// repairAfter repairs what an attempt did wrong to the state, when it is not resumed.
func repairAfter(job *Job, a Attempt) {
	damage := a.damage(nil)
	if a.left.Unsaved || !damage.Possible() {
		return
	}
	damage.Approved = a.approved()
	failed := damage.FailedUpdates(false)
	snap, err := job.Store.Read()
	if err == nil && a.Before == nil {
		err = errors.New("the state before the apply is not known")
	}
	switch {
	case err == nil && a.overtaken(snap.State):
		err = saveRepairs(job, a, snap, damage.RepairAfterOthers(snap.State, job.Rules.Set))
	case err == nil:
		err = saveRepairs(job, a, snap, damage.Repair(snap.State, job.Rules.Set, false))
	case job.Rules.On(rules.FailedUpdate) && (len(failed) > 0 || a.Blind):
		what := words.About(failed, "the update failed, and may be stored as done")
		err = fmt.Errorf("%s: %w; run `%s`, and check that the next plan shows the change", what, err, mendStateCommand(job))
	default:
		return
	}
	if err != nil {
		job.Report.Fail("%v", err)
	}
}

// repairToRepeat makes the edits that the errors of a command ask for, before it is run again.
func repairToRepeat(job *Job, a Attempt) error {
	if !a.Asks(rules.Repair) {
		return nil
	}
	snap, err := job.readState()
	if err != nil {
		return err
	}
	edits, _ := repair.FindDamage(job.Store, snap, job.Rules.Set, a.Errors)
	if len(edits) == 0 {
		return fmt.Errorf("the state holds no %s to remove", strings.ReplaceAll(a.ruleAsking(rules.Repair), "-", " "))
	}
	return saveEdits(job, snap, edits)
}

// repairToResume checks that the state is the attempt's to repair, and repairs it in one write.
func repairToResume(job *Job, a Attempt, approved []tfplan.Change) (resume.Progress, error) {
	p := resume.Progress{Reported: *a.Progress, Errors: a.Errors, Verdicts: a.Verdicts, Restored: a.asking(rules.Repair)}
	snap, err := job.readState()
	if err != nil {
		return p, err
	}
	damage := a.damage(approved)
	if err := checkOwn(a, approved, snap.State); err != nil {
		return p, errors.Join(err, saveRepairs(job, a, snap, damage.RepairAfterOthers(snap.State, job.Rules.Set)))
	}
	var edits []rules.Edit
	if snap.State != nil {
		p.Unrepaired = snap.Clone()
		if p.Written = a.Plan == nil || snap.Serial != a.Before.Serial; p.Written {
			edits = damage.Repair(snap.State, job.Rules.Set, true)
		}
	}
	edits = slices.Concat(edits, job.Rules.Repair(snap.State, a.Errors))
	if err := saveRepairs(job, a, snap, edits); err != nil {
		return p, err
	}
	if len(edits) > 0 {
		if snap, err = job.Store.ReadBack(snap.State); err != nil {
			return p, fmt.Errorf("cannot read the repaired state back: %w", err)
		}
	}
	for _, e := range edits {
		if e.Rule != rules.FailedUpdate {
			p.Restored = append(p.Restored, e.Address)
		}
	}
	p.Stored, p.Unrepaired = snap.State, p.Unrepaired.Excerpt(append(a.Progress.Addresses(), p.Restored...))
	return p, nil
}

// checkOwn fails unless now is the state as the attempt left it. For a saved plan
// that includes Terraform's own check that the plan is current, because a
// credential error can come before it, and a remainder always passes it.
func checkOwn(a Attempt, approved []tfplan.Change, now *tfstate.State) error {
	if a.overtaken(now) {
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
