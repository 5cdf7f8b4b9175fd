// Package watch runs one init, plan, apply, destroy, refresh or import, and deals with its failure.
// [Watch] is the place to start reading.
//
// It first repairs known damage in the state (check.go), and then runs Terraform under the token relay
// and keep-alive (run.go). A finished run is an [Attempt], with the rules' verdict on each
// error. The pure function decide picks what follows a failed one (decide.go).
//
// Whatever that is, the credentials are renewed, and the state is rescued and repaired (cleanup.go).
// Then the command is run again or resumed (retry.go), or applied in stages (cluster_change.go), or
// the user is told why not (advice.go).
//
// Commands that are not watched, such as output, can still get new credentials (other_commands.go).
package watch

import (
	"tfmend/wrapper/internal/inputs"
	"tfmend/wrapper/internal/planfile"
)

// Watch runs the command, and recovers it if it can. An error means that tfmend
// itself has failed the command.
func Watch(job *Job) (Result, error) {
	stop := keepCommandAlive(job)
	defer stop()
	run, coder := &runner{checker: checker{Job: job}}, inputs.Coder{Dir: job.Terraform.Dir, Env: job.Terraform.Env}
	if err := run.checkDirectory(coder.InBuild()); err != nil {
		return Result{Outcome: Stopped}, err
	}
	savedPlan := func() (*planfile.File, error) { return job.SavedPlan, job.PlanErr }
	job.inputs = inputs.Freeze(job.Terraform, job.Command, savedPlan)
	first, err := firstAttempt(run)
	if err != nil {
		return Result{Outcome: Stopped}, err
	}
	last := first
	for again := true; again && last.Failed(); {
		last, again = recoverFrom(run, last)
	}
	// An import exits with 0 if only its unlock fails.
	unlocked := !last.Failed() && last.Unfinished.Any() && giveUp(job, last)
	if err := keepCoderVariables(job, coder, first, last); err != nil {
		job.Report.Warn("cannot keep Coder's variables, so this plan's apply may not be resumed: %v", err)
	}
	if !last.Failed() {
		if err := run.afterSuccess(); err != nil {
			return Result{Outcome: Stopped}, err
		}
	}
	job.Report.Console.Release(!last.Failed())
	switch {
	case last.Failed() && (last.Known() || first.Known()):
		return Result{last.Exit, Stopped}, nil
	case last.Failed():
		return Result{last.Exit, Failed}, nil
	case first.Failed() || unlocked || run.renewed || job.session.AWSKeysReplaced():
		return Result{last.Exit, Recovered}, nil
	case run.repaired:
		return Result{last.Exit, Mended}, nil
	default:
		return Result{last.Exit, Healthy}, nil
	}
}

// firstAttempt checks the state and runs the user's command.
func firstAttempt(run *runner) (Attempt, error) {
	if mayPlanDuringPull(run.Job) {
		if a, kept, err := planDuringPull(run); kept || err != nil {
			return a, err
		}
	}
	start, err := renewPlanTokens(run, run.asGiven(0))
	if err != nil {
		return Attempt{}, err
	}
	return run.attempt(start)
}

// recoverFrom deals with a failed attempt. It returns the next one and true, or, if
// it has stopped, the attempt that decides the exit code and false.
func recoverFrom(run *runner, a Attempt) (Attempt, bool) {
	step := decide(a, situationOf(run.Job))
	if !cleanUp(run.Job, &a, step) {
		return a, false
	}
	renewed := step.Renew || len(run.printed) > 0
	var next launch
	var err error
	switch step.Remedy {
	case Stage:
		return changeCluster(run, a), false
	case Resume:
		next, err = resumeApply(run.Job, a, renewed)
	default:
		next, err = repeatCommand(run, a, renewed)
	}
	if err == nil {
		var retry Attempt
		if retry, err = run.attempt(next); err == nil {
			return retry, true
		}
	}
	explainStop(run.Job, a, a.left, err)
	explainReplacements(run.Job, a, step, err)
	return a, false
}

// keepCoderVariables stores Coder's variables after a plan, and removes them once that plan is spent.
func keepCoderVariables(job *Job, coder inputs.Coder, first, last Attempt) error {
	if job.Observe {
		return nil
	}
	if job.SavedPlan != nil && (first.gotToWork() || !last.Failed()) {
		coder.Forget(job.SavedPlan)
	}
	if out := job.Command.Flags.Value("out"); job.Command.Name == "plan" && out != "" && !last.Failed() {
		return coder.Keep(out, last.Call.Env)
	}
	return nil
}
