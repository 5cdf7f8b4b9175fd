package watch

import (
	"cmp"
	"io/fs"
	"slices"
	"time"

	"tfmend/internal/addr"
	"tfmend/rules"
	"tfmend/wrapper/internal/output"
	"tfmend/wrapper/internal/plugincache"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/rescue"
)

// runner makes a command's attempts.
type runner struct {
	checker
	// renewed is set once a token was renewed without a retry, and refused once the relay had to pass a refusal on.
	renewed, refused bool
	// lastErrors are those of the attempt before.
	lastErrors []rules.Diagnostic
}

// asGiven checks the state and prepares the user's own command, after this many retries.
func (r *runner) asGiven(retry int) launch {
	before, plan := r.startingState()
	return launch{Call: r.Terraform.AsGiven(r.Command), Retry: retry, Before: before, Plan: plan}
}

// attempt runs Terraform, and gathers what the run has shown.
func (r *runner) attempt(l launch) (Attempt, error) {
	a := Attempt{launch: l, Saved: r.Command.PlanFile() != "", journal: r.openJournal(l.Before)}
	cache := plugincache.Find(r.Terraform.Env.Get)
	release := takeTurn(r.Job, cache, r.lastErrors)
	earlier, started := r.Terraform.Dir.ErroredState(), time.Now()
	exit, said, err := r.show(&a.launch)
	release()
	if err != nil {
		a.journal.Discard()
		return Attempt{}, err
	}
	r.lastErrors = said.Errors
	a.Exit, a.Errors, a.Progress = exit, said.Errors, &said.Progress
	a.Interrupted, a.Declined = said.Interrupted, said.Declined
	a.Holder, a.Unfinished = lockHolder(r.Command.Name, said, started), unfinished(r.Job, a, earlier)
	a.left = a.Unfinished
	evidence := rules.Run{
		Renewable: r.canRenew(), Earlier: a.Saved || a.Retry > 0, Progress: a.Progress, StateRead: a.Before != nil,
		PluginCache: cache != "", Providers: r.Terraform.Dir.Providers,
	}
	a.Verdicts, a.Others = r.Rules.ClassifyRun(a.Errors, evidence), r.Rules.ClassifyRun(a.otherErrors(), evidence)

	// OpenTofu's -concise prints the plan, and nothing of its progress.
	_, unplanned := a.Progress.Plan()
	a.Blind = a.Failed() && r.Command.Applies() && r.Command.Flags.Bool("concise", false) &&
		(a.Saved || unplanned == nil)

	// A Terraform that exits by itself has reported every update that it began. If
	// none of those can have been stored wrongly, the journal is not needed.
	if a.Exit.Code <= 1 && !a.Unfinished.Unsaved && !a.Blind &&
		!slices.ContainsFunc(a.Progress.FailedUpdates(), storesFailedUpdate) {
		a.journal.Discard()
	}
	return a, nil
}

// show runs Terraform in the user's sight, under the token relay where that applies.
func (r *runner) show(l *launch) (proc.Exit, *output.Transcript, error) {
	tf, packages := r.Terraform.Behind(l.Gate), relayPackages(r.Job, *l)
	mayRecover := func(d rules.Diagnostic) bool {
		return l.Retry < r.Retries && !l.Final && !r.Observe && r.Rules.Classify(d).Rule != rules.Unknown
	}
	running := startRelay(r.Job, l, packages, r.refused)
	if running == nil {
		exit, said, err := tf.Show(l.Call, mayRecover)
		if r.Observe {
			observeRelay(r.Job, packages, said.Errors)
		}
		return exit, said, err
	}

	call := l.Call
	call.Env = running.Env
	exit, said, err := tf.Show(call, mayRecover)
	result := running.Close()
	r.renewed, r.refused = r.renewed || result.Renewed, r.refused || len(result.Refused) > 0
	// Version 3 of the helm provider takes a 401 for a missing release, and Terraform then prints no error.
	for _, source := range result.Refused {
		if !namesExpiry(r.Rules.Set, source, said.Errors) {
			said.Errors, exit.Code = append(said.Errors, rules.TokenRefused(source)), max(exit.Code, 1)
		}
	}
	return exit, said, err
}

func storesFailedUpdate(address string) bool {
	return rules.TypeOf(addr.Type(address)).StoresFailedUpdate
}

func isNewer(now, earlier fs.FileInfo) bool {
	return now != nil && (earlier == nil || !now.ModTime().Equal(earlier.ModTime()) || now.Size() != earlier.Size())
}

// lockHolder describes a run as the holder of the state lock.
func lockHolder(command string, said *output.Transcript, started time.Time) rescue.Holder {
	h, by := rescue.Holder{Command: command, Started: started}, cmp.Or(said.Working, time.Now())
	switch {
	case slices.ContainsFunc(said.Errors, rules.LockNotReleased) && !slices.ContainsFunc(said.Errors, rules.LockInDoubt):
		h.HeldAt = by
	case slices.ContainsFunc(said.Errors, rules.LoadRefused):
		// If it had the lock, it kept it: the unlock that followed at once had the same credentials.
		h.AskedBy, h.GrantedBy = by, by
	default:
		h.AskedBy, h.GrantedBy = by, said.Working
	}
	return h
}

// unfinished returns what the attempt could not save or release. earlier is errored.tfstate as it was before.
func unfinished(job *Job, a Attempt, earlier fs.FileInfo) rescue.Unfinished {
	written := a.Failed() && isNewer(job.Terraform.Dir.ErroredState(), earlier)
	unwritten := !written && job.Command.Applies() && slices.ContainsFunc(a.Errors, rules.Unsaved)
	left := rescue.Unfinished{
		Unsaved: written || unwritten, Unwritten: unwritten,
		Locked: slices.ContainsFunc(a.Errors, rules.LockNotReleased),
	}
	mayLeaveLock := func(d rules.Diagnostic) bool { return rules.MayLeaveLock(d, job.Store.LockTimeout > 0) }
	if !left.Any() && slices.ContainsFunc(a.Errors, mayLeaveLock) && mayKeepLock(job) {
		left.Locked, left.Unreported = true, true
	}
	return left
}

// mayKeepLock reports whether the command takes a lock that can outlast it, and that a rescue may release.
func mayKeepLock(job *Job) bool {
	return job.hasRemoteState() && job.Command.Name != "init" &&
		job.Command.Flags.Bool("lock", true) && job.Rules.On(rules.StateNotSaved)
}
