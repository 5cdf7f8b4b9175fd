package watch

import (
	"errors"
	"fmt"
	"slices"

	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/rules"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/rescue"
	"tfmend/wrapper/internal/resume"
)

// resume repairs the state after a failed apply, and returns the apply of the rest of its plan.
// The state is repaired in any case, so that the next plan shows what remains.
func (f flow) resume(a Attempt, left mark, renewed bool) (launch, error) {
	defer resume.SaveMemory()()
	plan, err := resume.ReadPlan(a.Plan, a.Before, a.Progress)
	if a.Saved && a.Plan == nil {
		_, unread := f.job.SavedPlan()
		err = fmt.Errorf("%s: %w", f.job.Command.PlanFile(), unread)
	}
	if err != nil {
		f.repair.withoutResuming(a, left, rescue.Unfinished{})
		return launch{}, fmt.Errorf("cannot tell what is outstanding: %w; `%s` shows what remains",
			err, f.job.Terraform.Dir.CommandLine("plan"))
	}
	progress, err := f.repair.forResuming(a, left, plan.Changes)
	if err == nil {
		err = f.pause(a)
	}
	if err != nil {
		return launch{}, err
	}
	rest, err := resume.Prepare(f.resumer(renewed), plan, progress)
	if err != nil {
		return launch{}, err
	}
	announceRetry(f.job.Report, a, "resuming")
	return f.launchRemainder(rest, progress.Stored, a.Retry+1)
}

// resumer returns what package resume works with. renewed says whether the refresh command has run.
func (f flow) resumer(renewed bool) resume.Job {
	return resume.Job{
		Terraform: f.job.Terraform, Command: f.job.Command, Inputs: f.inputs, Rules: f.job.Rules,
		Report: f.job.Report, Scratch: f.job.Scratch,
		Renewed: renewed, Printed: f.access.renewed, SameAWSAccount: f.access.session.AWSAccountConfirmed(),
	}
}

// launchRemainder gets a remainder approved, as the attempt that comes after this many retries.
func (f flow) launchRemainder(rest *resume.Remainder, stored *tfstate.State, retry int) (launch, error) {
	l := launch{
		Retry: retry, MayRecover: retry < f.job.Retries,
		Before: rest.Base, Stored: stored, Plan: rest.Plan, Kept: rest.Kept(),
	}
	var err error
	l.Call, err = rest.Approve()
	return l, err
}

// checkPlanBackend fails if tfmend's own calls would reach another state than a saved plan's apply.
func (c *access) checkPlanBackend(plan *planfile.File) error {
	backend, err := plan.Backend()
	if err != nil || c.store.Unlocated != nil {
		return err
	}
	return c.checkInitialised(backend)
}

// forResuming checks that the state is the attempt's to repair, and repairs it in one write.
func (m repairer) forResuming(a Attempt, left mark, approved []tfplan.Change) (resume.Progress, error) {
	p := resume.Progress{Reported: *a.Progress, Errors: a.Errors, Verdicts: a.Verdicts, Restored: a.asking(rules.Repair)}
	snap, err := m.store.Read()
	if err != nil {
		return p, fmt.Errorf("cannot read the state: %w", err)
	}
	damage := a.damage(approved)
	if err := checkOwn(a, left, approved, snap.State); err != nil {
		return p, errors.Join(err, m.settle(a, snap, damage.MendAfterOthers(snap.State, m.rules)))
	}
	var edits []rules.Edit
	if snap.State != nil {
		p.Unrepaired = snap.Clone()
		if p.Written = a.Plan == nil || snap.Serial != a.Before.Serial; p.Written {
			edits = damage.Mend(snap.State, m.rules, true)
		}
	}
	edits = slices.Concat(edits, m.rules.Repair(snap.State, a.Errors))
	if err := m.settle(a, snap, edits); err != nil {
		return p, err
	}
	if len(edits) > 0 {
		if snap, err = m.store.ReadBack(snap.State); err != nil {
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
