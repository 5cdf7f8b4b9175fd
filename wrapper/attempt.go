package wrapper

import (
	"slices"
	"strings"
	"time"

	"tfmend/rules"
	"tfmend/wrapper/internal/output"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/state"
)

// attempt is one run of the user's command, or of the apply that resumes it.
type attempt struct {
	*output.Transcript
	exit           proc.Exit
	started, ended time.Time
	verdicts       []rules.Verdict

	// before is the state that an apply started from, or nil.
	before  *rules.State
	journal *state.Journal
	// left is the state as the attempt left it, if that was read before a wait.
	left *rules.State
	// unsaved is set while the backend lacks the attempt's state, and locked
	// while the lock that it could not release is held.
	unsaved, locked bool
	// unwritten is set if that state is not in errored.tfstate either.
	unwritten bool
	// blind is set if it may have applied changes without reporting them.
	blind bool
	// rolledBack is set once its failed updates have been seen to.
	rolledBack bool
	// planErrors are those of the plan that was to resume it.
	planErrors []rules.Diagnostic
	// replanned is set once a new plan has shown that the errors' causes are gone.
	replanned bool
	// foreign is set if someone else is known to have written the state since.
	foreign bool
}

// attempt runs a call in the user's sight. mayRecover is set if a failure need
// not be the end.
func (r *run) attempt(c call, before *rules.State, mayRecover bool) (*attempt, error) {
	a := &attempt{before: before}
	if store, err := r.store(); err == nil && r.rules.On(rules.FailedUpdate) && r.cmd.Applies() {
		if a.journal, err = store.OpenJournal(before); err != nil {
			r.stepAside("for failed helm updates, should this run be killed", err)
		}
	}
	earlier := r.erroredState()
	watcher := r.console.Watch(func(d rules.Diagnostic) bool {
		return mayRecover && r.rules.Judge(d).Rule != rules.Unknown
	})
	a.started = time.Now()
	var err error
	if a.exit, a.Transcript, err = r.show(c, watcher); err != nil {
		a.journal.Discard()
		return nil, err
	}
	a.ended = time.Now()
	a.verdicts = r.rules.JudgeAll(a.Errors)
	written := a.failed() && isNewer(r.erroredState(), earlier)
	a.unwritten = !written && r.cmd.Applies() && slices.ContainsFunc(a.Errors, rules.Unsaved)
	a.unsaved = written || a.unwritten
	a.locked = slices.ContainsFunc(a.Errors, rules.LockNotReleased)
	// OpenTofu's -concise prints the plan, and nothing of its progress.
	_, unplanned := a.Progress.Plan()
	a.blind = a.failed() && r.cmd.Applies() && r.cmd.Flags.Bool("concise", false) && (r.cmd.PlanFile() != "" || unplanned == nil)
	// Otherwise Terraform exits by itself only after reporting each update it began.
	if a.exit.Code <= 1 && !a.unsaved && !a.blind && len(a.failedReleases()) == 0 {
		a.journal.Discard()
	}
	return a, nil
}

// failed tells failure from the 2 with which plan -detailed-exitcode succeeds.
func (a *attempt) failed() bool {
	return a.exit.Code != 0 && (a.exit.Code != 2 || len(a.Errors) > 0)
}

// failedReleases returns the helm releases among the failed updates.
func (a *attempt) failedReleases() []string {
	return slices.DeleteFunc(a.Progress.FailedUpdates(), func(address string) bool { return !strings.Contains(address, "helm_release.") })
}

// recoverable reports whether every error allows a retry.
func (a *attempt) recoverable() bool {
	return a.exit.Code == 1 && !a.unsaved && !a.locked && len(a.Errors) > 0 &&
		!slices.ContainsFunc(a.verdicts, func(v rules.Verdict) bool { return !v.Retry })
}

// has reports whether a rule recognised any of the errors.
func (a *attempt) has(rule string) bool {
	return slices.ContainsFunc(a.verdicts, func(v rules.Verdict) bool { return v.Rule == rule })
}

// addresses returns where a rule's errors arose.
func (a *attempt) addresses(rule string) []string {
	var addresses []string
	for _, v := range a.verdicts {
		if v.Rule == rule && v.Address != "" {
			addresses = append(addresses, v.Address)
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

// gotToWork reports whether Terraform went past loading the state, and so past
// its check that a saved plan is current.
func (a *attempt) gotToWork() bool {
	return a.Progress.Began() || slices.ContainsFunc(a.Errors, func(d rules.Diagnostic) bool { return d.Address != "" })
}
