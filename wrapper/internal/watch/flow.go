// Package watch runs one init, plan, apply, destroy, refresh or import, and deals with its failure.
// [Watch] is the place to start reading.
//
// It first repairs known damage in the state (check.go), and then runs Terraform under the token relay
// and keep-alive (attempt.go). A finished run is an [Attempt], a value with the rules' verdict on each
// error. The pure function decide picks what follows a failed one (decide.go).
//
// Whatever that is, the credentials are renewed, and the state is rescued and repaired (access.go, repair.go).
// Then the command is run again, or handed to package resume or cluster, or the user is told why not (advice.go).
package watch

import (
	"cmp"
	"errors"
	"time"

	"tfmend/rules"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/credentials"
	"tfmend/wrapper/internal/inputs"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/report"
	"tfmend/wrapper/internal/rescue"
	"tfmend/wrapper/internal/resume"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/tfcli"
)

// Job is a command to watch, with the parts that it takes.
type Job struct {
	Command config.Command
	// SavedPlan returns the plan that the command names, or nil.
	SavedPlan func() (*planfile.File, error)
	Rules     config.File
	// Retries, Observe and ClusterChange are the settings of those names.
	Retries       int
	Observe       bool
	ClusterChange string

	Terraform *tfcli.Client
	Store     *state.Store
	Refresher credentials.Refresher
	Report    *report.Reporter
	Scratch   *state.Scratch
}

// Outcome sums up a watched command.
type Outcome string

// The outcomes.
const (
	// Healthy means that the command succeeded and tfmend did nothing.
	Healthy Outcome = "healthy"
	// Mended means that it succeeded at once, after tfmend had edited the state.
	Mended Outcome = "mended"
	// Recovered means that it succeeded on a retry, or with a token that was renewed beforehand.
	Recovered Outcome = "recovered"
	// Stopped means that tfmend knew the failure, and did not get past it.
	Stopped Outcome = "stopped"
	// Failed means that no rule knew the failure.
	Failed Outcome = "failed"
)

// Result is how a watched command ended.
type Result struct {
	Exit    proc.Exit
	Outcome Outcome
}

// flow holds the steps of a recovery. Each has only the parts that it needs.
type flow struct {
	job     Job
	check   *checker
	run     runner
	repair  repairer
	access  *access
	advise  adviser
	inputs  inputs.Frozen
	builder inputs.Coder
}

// Watch runs the command, and recovers it if it can. An error means that tfmend
// itself has failed the command.
func Watch(job Job) (Result, error) {
	tf, say := job.Terraform, job.Report
	session, stop := startSession(job)
	defer stop()
	f := flow{job: job, builder: inputs.Coder{Dir: tf.Dir, Env: tf.Env}}
	f.repair = repairer{job.Store, job.Rules.Set, say, mendCommand(tf.Dir, job.Command)}
	f.check = &checker{
		repairer: f.repair, command: job.Command, dir: tf.Dir, supervisor: tf.Supervisor, observe: job.Observe,
	}
	f.run = runner{
		tf: tf, command: job.Command, rules: job.Rules.Set, openJournal: f.check.openJournal,
		canRenew: job.Refresher.Command != "", cache: newCacheUser(job),
	}
	f.access = &access{tf: tf, store: job.Store, session: session, report: say}
	f.run.relay = &relayer{job: job, session: session, access: f.access}
	f.advise = adviser{job.Store, job.Rules.Set, say, tf, job.Refresher.Command != ""}

	result, err := f.watch()
	if err != nil {
		return Result{proc.Exit{Code: 1}, Stopped}, err
	}
	say.Console.Release(result.Outcome != Stopped && result.Outcome != Failed)
	return result, nil
}

func (f flow) watch() (Result, error) {
	if err := f.check.beforeAnything(f.builder.InBuild()); err != nil {
		return Result{}, err
	}
	f.inputs = inputs.Freeze(f.job.Terraform, f.job.Command, f.job.SavedPlan)
	f.run.relay.inputs = f.inputs
	first, renewed, err := f.first()
	if err != nil {
		return Result{}, err
	}
	last := first
	for again := true; again && last.Failed(); {
		last, again = f.recover(last)
	}
	unlocked := f.unlockAfterSuccess(last)
	if err := f.keepCoderVariables(first, last); err != nil {
		f.job.Report.Warn("cannot keep Coder's variables, so this plan's apply may not be resumed: %v", err)
	}
	switch {
	case last.Failed() && (last.Known() || first.Known()):
		return Result{last.Exit, Stopped}, nil
	case last.Failed():
		return Result{last.Exit, Failed}, nil
	}
	if err := f.check.afterSuccess(); err != nil {
		return Result{}, err
	}
	switch {
	case first.Failed() || renewed || unlocked || f.run.relay.renewed:
		return Result{last.Exit, Recovered}, nil
	case f.check.repaired:
		return Result{last.Exit, Mended}, nil
	default:
		return Result{last.Exit, Healthy}, nil
	}
}

// keepCoderVariables stores Coder's variables after a plan, and removes them once that plan is spent.
func (f flow) keepCoderVariables(first, last Attempt) error {
	if f.job.Observe {
		return nil
	}
	if saved, _ := f.job.SavedPlan(); saved != nil && (first.gotToWork() || !last.Failed()) {
		f.builder.Forget(saved)
	}
	if out := f.job.Command.Flags.Value("out"); f.job.Command.Name == "plan" && out != "" && !last.Failed() {
		return f.builder.Keep(out, last.Call.Env)
	}
	return nil
}

// first checks the state and makes the first attempt. It reports whether it renewed a token beforehand.
func (f flow) first() (_ Attempt, renewed bool, _ error) {
	if mayStartEarly(f.job) {
		if a, kept, err := f.planEarly(); kept || err != nil {
			return a, false, err
		}
	}
	start, renewed, err := f.renewAhead(f.asGiven(0))
	if err != nil {
		return Attempt{}, false, err
	}
	a, err := f.run.attempt(start)
	return a, renewed, err
}

// asGiven checks the state and prepares the user's own command, after this many retries.
func (f flow) asGiven(retry int) launch {
	l := f.unchecked(retry)
	l.Before, l.Plan = f.check.startingState(f.job.SavedPlan)
	return l
}

func (f flow) unchecked(retry int) launch {
	return launch{
		Call: f.job.Terraform.AsGiven(f.job.Command), Retry: retry,
		MayRecover: retry < f.job.Retries && !f.job.Observe,
	}
}

// recover deals with a failed attempt. It returns the next one and true, or, if
// it has stopped, the attempt that decides the exit code and false.
func (f flow) recover(a Attempt) (Attempt, bool) {
	step, record := decide(a, f.situation()), f.access.remember(a)
	if f.job.Observe {
		f.advise.observed(a, step)
		return a, false
	}
	got := f.access.regain(a, step, record)
	if !got.reachable {
		f.advise.stopped(a, rescue.Unfinished{}, cmp.Or(step.Why, got.err))
		return a, false
	}
	remedy, why := step.Remedy, cmp.Or(got.err, step.Why)
	if why != nil {
		remedy = Stop
	}

	// The state is repaired whatever comes next. A resume does that itself.
	if remedy != Resume {
		f.repair.withoutResuming(a, got.mark, got.unfinished)
	}
	var next launch
	renewed := step.Renew || len(f.access.renewed) > 0
	switch remedy {
	case Resume:
		next, why = f.resume(a, got.mark, renewed)
	case Repeat:
		next, why = f.repeat(a, renewed)
	case Stage:
		return f.stager().changeCluster(a), false
	}
	if remedy != Stop && why == nil {
		var retry Attempt
		if retry, why = f.run.attempt(next); why == nil {
			return retry, true
		}
	}
	f.advise.stopped(a, got.unfinished, why)
	if _, hasCommand := errors.AsType[resume.Stop](why); !hasCommand && (step.Remedy == Resume || a.Retry > 0) {
		f.advise.onReplacements(a)
	}
	return a, false
}

// giveUp deals with a failed attempt that is never retried, and returns what it could not rescue.
func (f flow) giveUp(a Attempt) rescue.Unfinished {
	step := decide(a, f.situation())
	got := f.access.regain(a, Step{Renew: step.Renew && step.Rescue, Rescue: step.Rescue}, f.access.remember(a))
	if got.reachable {
		f.repair.withoutResuming(a, got.mark, got.unfinished)
	}
	f.advise.stopped(a, got.unfinished, got.err)
	return got.unfinished
}

func (f flow) situation() Situation {
	supervisor := f.job.Terraform.Supervisor
	return Situation{
		Hosted: f.job.Store.Hosted(), Interrupted: supervisor.Interrupted(), Abandoned: supervisor.Abandoned(),
		CanRenew: f.job.Refresher.Command != "", MayRescue: f.job.Rules.On(rules.StateNotSaved), Retries: f.job.Retries,
	}
}

// repeat prepares to run a command again that failed before it changed anything.
func (f flow) repeat(a Attempt, renewed bool) (launch, error) {
	if err := f.inputs.Check(); err != nil {
		return launch{}, err
	}
	if err := f.repair.reported(a); err != nil {
		return launch{}, err
	}
	// Unless someone is shown the plan, nothing else would notice that the new credentials are for another account.
	if f.job.Command.Applies() && f.job.Command.Flags.Bool("auto-approve", false) && renewed {
		// The apply reports a state that cannot be read.
		if snap, err := f.job.Store.Read(); err == nil {
			if err := resume.CheckAccount(f.resumer(renewed), snap.State); err != nil {
				return launch{}, err
			}
		}
	}
	announceRetry(f.job.Report, a, "running "+a.Command+" again")
	if err := f.pause(a); err != nil {
		return launch{}, err
	}
	return f.asGiven(a.Retry + 1), nil
}

// pause waits as long as the attempt's errors ask for before a retry.
func (f flow) pause(a Attempt) error {
	select {
	case <-time.After(a.pause()):
		return nil
	case <-f.job.Terraform.Supervisor.Context().Done():
		return proc.ErrInterrupted
	}
}

func (f flow) stager() stager {
	return stager{
		tf: f.job.Terraform, command: f.job.Command, mode: f.job.ClusterChange, report: f.job.Report,
		scratch: f.job.Scratch, check: f.check, run: f.run, repair: f.repair, advise: f.advise, giveUp: f.giveUp,
	}
}
