// Package resume prepares the retry of an apply: the rest of the approved plan, and no more.
//
// Running the command again would do both less and more. Terraform forgets a pending
// replace_triggered_by, repeats a finished timestamp() step, and applies whatever the files and data
// sources say by then. So this package edits a copy of the plan file, and calls that the remainder.
//
// Nobody outside a provider can know what landed of a change that was cut off. A resume therefore goes
// on only from a point that it can prove, and anything else is a [Stop]. The steps have a file each:
//
//  1. progress.go gives each approved change a status, from what Terraform printed and what it stored.
//  2. creates.go decides on the creates that were cut off.
//  3. refresh.go reads, with a plan that is never applied, what was cut off and the new credentials.
//  4. account.go checks that those are for the same account or cluster.
//  5. updates.go decides on the updates and deletes that were cut off.
//  6. values.go checks that what remains gets the values that an unbroken apply would have given it.
//  7. saved.go cuts the remainder from a saved plan, and printed.go from a new plan if there was none.
//  8. Package verify checks the result, and approve.go shows it to the user.
//
// The caller repairs the state beforehand, and runs the apply afterwards. Nothing here writes a state.
package resume

import (
	"errors"
	"fmt"
	"runtime/debug"

	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/internal/words"
	"tfmend/rules"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/inputs"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/report"
	"tfmend/wrapper/internal/resume/verify"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/tfcli"
)

// Job holds the user's command, and what is needed to run Terraform for it.
type Job struct {
	Terraform *tfcli.Client
	Command   config.Command
	Inputs    inputs.Frozen
	Rules     config.File
	Report    *report.Reporter
	Scratch   *state.Scratch

	// Renewed is set if the refresh command has run, and Printed holds the variables that it has set.
	Renewed bool
	Printed config.Env
	// SameAWSAccount is set if AWS has said that the new keys are for the old keys' account.
	SameAWSAccount bool
}

// Plan is an approved plan.
type Plan struct {
	Changes []tfplan.Change
	// Before is the state that it starts from. For a printed plan, that is as it was before the plan's refresh.
	Before *tfstate.State

	// file and saved are nil if the apply printed its own plan.
	file  *planfile.File
	saved *planfile.Plan
}

// ReadPlan returns the plan in a file or, if that is nil, the one that an apply printed.
func ReadPlan(file *planfile.File, before *tfstate.State, printed *tfplan.Progress) (Plan, error) {
	if err := printed.Check(); err != nil {
		return Plan{}, err
	}
	if file == nil {
		plan, err := printed.Plan()
		if err != nil {
			return Plan{}, err
		}
		return Plan{Changes: plan.Changes, Before: before}, nil
	}
	if before == nil {
		return Plan{}, errors.New("the state inside the plan file cannot be read")
	}
	saved, err := file.Plan()
	if err != nil {
		return Plan{}, fmt.Errorf("the plan file: %w", err)
	}
	return Plan{saved.Approved(), before, file, saved}, nil
}

// Progress is how far the apply of a plan has got. With only Stored set, it has not begun.
type Progress struct {
	Reported tfplan.Progress
	// Verdicts has one verdict for each of the Errors.
	Errors   []rules.Diagnostic
	Verdicts []rules.Verdict

	// Stored is the state in the backend, repaired. Unrepaired has the objects that the apply began on, and
	// the restored ones, as the apply left them.
	Stored, Unrepaired *tfstate.State
	// Written is set if the apply has written the state.
	Written bool
	// Restored lists the resources that the repair put back in the state, or took an identity from.
	Restored []string
}

// run is one resume.
type run struct {
	Job
	Plan
	Progress

	inputs  *inputs.Approved
	changes changes
}

// cut is a remainder before it is written.
type cut struct {
	// plan has its entries, and source is the file that they come from.
	plan   *planfile.Plan
	source *planfile.File
	// base is the state that it starts from. origin is that state without what the refresh read.
	base, origin *tfstate.State
}

// SaveMemory makes the garbage collector run early, since a resume holds several copies of the state.
func SaveMemory() (restore func()) {
	debug.FreeOSMemory()
	percent := debug.SetGCPercent(10)
	return func() { debug.SetGCPercent(percent) }
}

// Prepare makes and verifies the remainder of a plan.
func Prepare(job Job, plan Plan, progress Progress) (*Remainder, error) {
	r, err := job.begin(plan, progress)
	if err != nil {
		return nil, err
	}
	cutRemainder := r.cutSaved
	if r.saved == nil {
		cutRemainder = r.cutPrinted
		if r.Terraform.Encrypts() {
			if rest, encrypted, err := r.replanEncrypted(); encrypted {
				return rest, err
			}
		}
	}
	c, err := cutRemainder()
	if err != nil {
		return nil, err
	}
	return r.write(c)
}

// begin takes the steps that need no credentials.
func (job Job) begin(plan Plan, progress Progress) (r *run, err error) {
	debug.FreeOSMemory() // the repair's copies of the state
	r = &run{Job: job, Plan: plan, Progress: progress}
	if r.inputs, err = r.Inputs.Renew(r.file, r.Terraform.Env, r.Printed); err != nil {
		return nil, err
	}
	if len(r.inputs.Ignored) > 0 {
		r.Report.Warn("%s", words.About(words.Distinct(r.inputs.Ignored),
			"the refresh command set it, but it is no credential; keeping the approved value"))
	}
	if err := r.classify(); err != nil {
		return nil, err
	}
	return r, merge(r.decideTainted(), r.checkUnstored(), r.checkUnreadable())
}

// write saves a remainder in the scratch directory, once it has passed its check.
func (r *run) write(c cut) (*Remainder, error) {
	debug.FreeOSMemory() // the refresh's copy of the state
	data, err := c.source.Rewrite(c.plan, c.base)
	if err != nil {
		return nil, r.stop(nil, "cannot write the rest of the plan: %v", err)
	}
	evidence := verify.Evidence{
		Source: c.source.Data, Progress: &r.Reported, Stored: r.Stored, Origin: c.origin,
		Restored: r.Restored, Landed: r.changes.with(landed),
	}
	if r.saved == nil {
		evidence.Printed = &tfplan.Plan{Changes: r.Changes}
	}
	if err := verify.Remainder(data, evidence); err != nil {
		return nil, r.stop(nil, "the rest of the plan did not pass its own check: %v", err)
	}
	rest := &Remainder{Base: c.base, run: r, changes: c.plan.Approved()}
	if rest.path, err = r.Scratch.File("remainder.tfplan", data); err == nil {
		rest.Plan, err = planfile.Parse(data)
	}
	return rest, err
}
