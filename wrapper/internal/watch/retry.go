package watch

import (
	"context"
	"fmt"
	"time"

	"tfmend/internal/tfstate"
	"tfmend/rules"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/resume"
)

// repeatCommand prepares to run a command again that failed before it changed anything.
// renewed says whether the refresh command has run.
func repeatCommand(run *runner, a Attempt, renewed bool) (launch, error) {
	job := run.Job
	if err := job.inputs.Check(); err != nil {
		return launch{}, err
	}
	if err := repairToRepeat(job, a); err != nil {
		return launch{}, err
	}
	// Unless someone is shown the plan, nothing else would notice that the new credentials are for another account.
	if job.Command.Applies() && job.Command.Flags.Bool("auto-approve", false) && renewed {
		// The apply reports a state that cannot be read.
		if snap, err := job.Store.Read(); err == nil {
			if err := resume.CheckAccount(resumeJob(job, renewed), snap.State); err != nil {
				return launch{}, err
			}
		}
	}
	announceRetry(job.Report, a, "retried", "running "+job.Command.Name+" again")
	if err := pause(job.Terraform.Supervisor.Context(), a.Verdicts); err != nil {
		return launch{}, err
	}
	return run.asGiven(a.Retry + 1), nil
}

// resumeApply repairs the state after a failed apply, and returns the apply of the rest of its plan.
// The state is repaired in any case, so that the next plan shows what remains.
func resumeApply(job *Job, a Attempt, renewed bool) (launch, error) {
	defer resume.SaveMemory()()
	plan, err := resume.ReadPlan(a.Plan, a.Before, a.Progress)
	if a.Saved && a.Plan == nil {
		err = fmt.Errorf("%s: %w", job.Command.PlanFile(), job.PlanErr)
	}
	if err != nil {
		repairAfter(job, a)
		return launch{}, fmt.Errorf("cannot tell what is outstanding: %w; `%s` shows what remains",
			err, job.Terraform.Dir.CommandLine("plan"))
	}
	progress, err := repairToResume(job, a, plan.Changes)
	if err != nil {
		return launch{}, err
	}
	if err := pause(job.Terraform.Supervisor.Context(), a.Verdicts); err != nil {
		return launch{}, err
	}
	rest, err := resume.Prepare(resumeJob(job, renewed), plan, progress)
	if err != nil {
		return launch{}, err
	}
	announceRetry(job.Report, a, "retried", "resuming")
	return approveRemainder(rest, progress.Stored, a.Retry+1)
}

// pause waits as long as any of the verdicts' rules asks for before a retry.
func pause(ctx context.Context, verdicts []rules.Verdict) error {
	var longest time.Duration
	for _, v := range verdicts {
		longest = max(longest, rules.Named(v.Rule).Pause)
	}
	select {
	case <-time.After(longest):
		return nil
	case <-ctx.Done():
		return proc.ErrInterrupted
	}
}

// resumeJob returns what package resume works with. renewed says whether the refresh command has run.
func resumeJob(job *Job, renewed bool) resume.Job {
	return resume.Job{
		Terraform: job.Terraform, Command: job.Command, Inputs: job.inputs, Rules: job.Rules,
		Report: job.Report, Scratch: job.Scratch,
		Renewed: renewed, Printed: job.printed, SameAWSAccount: job.session.AWSAccountConfirmed(),
	}
}

// approveRemainder gets a remainder approved, as the attempt that comes after this many retries.
func approveRemainder(rest *resume.Remainder, stored *tfstate.State, retry int) (l launch, err error) {
	l = launch{Retry: retry, Before: rest.Base, Stored: stored, Plan: rest.Plan, Kept: rest.Kept()}
	l.Call, err = rest.Approve()
	return l, err
}
