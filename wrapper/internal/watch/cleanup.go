package watch

import (
	"cmp"
	"errors"
	"slices"

	"tfmend/rules"
	"tfmend/wrapper/internal/report"
	"tfmend/wrapper/internal/rescue"
)

// cleanUp does what a failed attempt needs whatever follows it: it renews the credentials, and rescues and
// repairs the state. It reports whether the step's remedy may follow. If not, the user has been told why.
func cleanUp(job *Job, a *Attempt, step Step) bool {
	record := recordForRescue(job, *a)
	if job.Observe {
		explainObserved(job, *a, step)
		return false
	}
	var renewErr, rescueErr error
	if step.Renew {
		renewErr = renewAfter(job, a)
	}
	if err := job.checkBackend(a.Plan); err != nil || job.Store.Hosted() {
		// The attempt's state is out of reach, for `mend rescue` too.
		explainStop(job, *a, rescue.Unfinished{}, cmp.Or(step.Why, renewErr, err))
		return false
	}
	if step.Rescue {
		rescueErr = rescueState(job, a, record)
	}
	why := cmp.Or(errors.Join(renewErr, rescueErr), step.Why)
	stops := why != nil || step.Remedy == Stop
	// A resume repairs the state itself.
	if stops || step.Remedy != Resume {
		repairAfter(job, *a)
	}
	if stops {
		explainStop(job, *a, a.left, why)
		explainReplacements(job, *a, step, why)
	}
	return !stops
}

// giveUp cleans up after an attempt that is never retried. It reports whether the state is saved and unlocked.
func giveUp(job *Job, a Attempt) bool {
	step := decide(a, situationOf(job))
	cleanUp(job, &a, Step{Renew: step.Renew && step.Rescue, Rescue: step.Rescue})
	return !a.left.Any()
}

// renewAfter runs the refresh command after a failed attempt.
func renewAfter(job *Job, a *Attempt) error {
	// Another run's write during the wait must be noticed, if the attempt has written the state and let go of the lock.
	if a.Progress.Began() && !a.Unfinished.Any() {
		if snap, err := job.Store.Read(); err == nil && snap.State != nil {
			a.serial = new(snap.Serial)
		}
	}
	rule, cause := rules.StateNotSaved, "the run has lost its backend"
	if asking := a.ruleAsking(rules.Renewal); asking != "" {
		rule, cause = asking, rules.Named(asking).Cause
	}
	job.Report.Emit(report.Event{
		Addresses: a.asking(rules.Renewal), Rule: rule, Action: "renewed",
		Text: cause + "; running TFMEND_REFRESH_COMMAND",
	})
	// After an interrupt it still runs, for the rescue. The next interrupt ends it.
	refresh := func() error { return job.refresh(job.Terraform.Supervisor.UntilNextInterrupt()) }
	if a.Unfinished.Any() {
		return despiteInterrupt(job, refresh)
	}
	return refresh()
}

// despiteInterrupt takes a step of a rescue, and takes it again if a first interrupt has cut it short.
// Only a second interrupt ends a rescue that is at work.
func despiteInterrupt(job *Job, step func() error) error {
	supervisor := job.Terraform.Supervisor
	calm := !supervisor.Interrupted()
	err := step()
	if err != nil && calm && supervisor.Interrupted() && !supervisor.Abandoned() &&
		!errors.Is(err, rescue.ErrWaitInterrupted) {
		job.Report.Announce("still saving the state and releasing its lock; interrupt again to stop at once")
		err = step()
	}
	return err
}

// recordForRescue records what the attempt has left, for the rescue that follows and for `mend rescue`.
// It comes before any wait, in which tfmend may be killed. It returns nil if there is nothing to record.
func recordForRescue(job *Job, a Attempt) *rescue.Record {
	if !a.Unfinished.Any() || job.Store.Hosted() || job.Store.Unlocated != nil || job.checkBackend(a.Plan) != nil {
		return nil
	}
	record, err := rescue.New(job.Terraform, job.Store, job.Report.Rescued).NewRecord(rescue.Run{
		Unfinished: a.Unfinished, Holder: a.Holder, Before: a.Before, Begun: a.begun(),
		Ahead:   a.serialAhead(job.Store.Location),
		Inexact: slices.ContainsFunc(a.otherErrors(), func(d rules.Diagnostic) bool { return d.Address == "" }),
	})
	if err != nil {
		job.Report.Warn("cannot keep a record of this run for `mend rescue`: %v", err)
	}
	return record
}

// rescueState saves what an attempt has left of its state, and releases its lock.
func rescueState(job *Job, a *Attempt, record *rescue.Record) error {
	if record == nil {
		return errors.New("cannot tell which backend the run worked on")
	}
	rescuer := rescue.New(job.Terraform, job.Store, job.Report.Rescued)
	err := despiteInterrupt(job, func() error { return rescuer.Rescue(record) })
	if err == nil && a.Unfinished.Locked && !a.Unfinished.Unreported && !record.Released {
		job.Report.Announce("this run's state lock is free already (%s)", rules.StateNotSaved)
	}
	// A push proves that nobody has written since, and so does a lock that was held throughout.
	if err == nil && a.Progress.Began() && !a.Unfinished.Unsaved && !record.Released {
		err = errors.New("another run may have written the state since the lock ended; run the command again")
	}
	a.left = record.Unfinished
	return err
}
