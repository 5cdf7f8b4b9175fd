package recovery

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"tfmend/rules"
	"tfmend/wrapper/internal/output"
	"tfmend/wrapper/internal/repair"
	"tfmend/wrapper/internal/report"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/tfcli"
	"tfmend/wrapper/internal/workdir"
)

// holder describes the attempt as the holder of the state lock.
func (runner) holder(a Attempt, said *output.Transcript, started time.Time) repair.Holder {
	a.Holder = repair.Holder{Command: a.Command, Started: started, HeldAt: cmp.Or(said.Working, time.Now())}
	// If the unlock may have landed, the lock may now be that of a run that was waiting. That
	// run asked for it at about the same time as this one, so the lock's time proves nothing.
	if slices.ContainsFunc(a.Errors, rules.LockInDoubt) {
		a.Holder.HeldAt = time.Time{}
	}
	return a.Holder
}

// leftover returns what the attempt could not save or release. earlier is errored.tfstate as it was before.
func (r runner) leftover(a Attempt, earlier fs.FileInfo) repair.Leftover {
	written := a.Failed() && isNewer(r.tf.Dir.ErroredState(), earlier)
	unwritten := !written && r.command.Applies() && slices.ContainsFunc(a.Errors, rules.Unsaved)
	return repair.Leftover{
		Unsaved: written || unwritten, Unwritten: unwritten,
		Locked: slices.ContainsFunc(a.Errors, rules.LockNotReleased),
	}
}

// ofLostBackend reports whether one of the attempt's errors comes from losing the backend. Terraform also saves
// every 20 seconds. If that fails, the error is only the backend's words, which the last failed save repeats.
func (a Attempt) ofLostBackend(d rules.Diagnostic) bool {
	repeats := func(last rules.Diagnostic) bool {
		return last.Summary == "Failed to save state" &&
			slices.Equal(strings.Fields(last.Detail), strings.Fields("Error saving state: "+d.Summary+" "+d.Detail))
	}
	return rules.Unsaved(d) || rules.LockNotReleased(d) || d.Address == "" && slices.ContainsFunc(a.Errors, repeats)
}

// backendExpired reports whether it was dead credentials that cut the attempt off from its backend.
func (a Attempt) backendExpired() bool {
	for i, d := range a.Errors {
		if a.Verdicts[i].Asks(rules.Distrust) && a.ofLostBackend(d) {
			return true
		}
	}
	return false
}

// checkBackendFailure fails if the attempt lost its backend in a way that allows no retry.
func (a Attempt) checkBackendFailure() error {
	if a.Leftover.Any() && !a.backendExpired() {
		return errors.New("nothing shows that it was expired credentials that cut the run off from its backend")
	}
	return nil
}

// onBackend explains a state that is still unsaved, or a lock that is still held.
func (d adviser) onBackend(a Attempt, left repair.Leftover, why error) {
	if d.rules.On(rules.StateNotSaved) && left.Any() {
		d.onLeftover(left, errors.Is(why, repair.ErrUnproven))
	} else if d.rules.On(rules.StateNotSaved) {
		failure, _ := errors.AsType[tfcli.Failure](why)
		d.onHeldLock(slices.Concat(a.Errors, failure.Errors))
	}
}

// onLeftover says what is left, and points to the command that can finish the rescue. It prints no command that
// breaks the lock: by the time that someone runs it, the lock may be another run's. unproven is set if it may be
// already.
func (d adviser) onLeftover(left repair.Leftover, unproven bool) {
	const file = workdir.ErroredFile
	what, next := "the state is still locked.", "With working credentials, run:"
	switch {
	case left.Unwritten:
		// Terraform claims to have written the file even if it could not create it.
		what = "this run's state reached neither the backend nor " + file + ". If Terraform printed it above, " +
			"save that as " + file + "; if not, import what this run created before you apply."
	case left.Unsaved:
		what = "this run's state is only in " + d.dir.Path(file) + ", which is kept; do not apply before it is saved."
	}
	if unproven {
		next = "Another run may hold the lock or have written. Once it has ended, see what can be done with:"
	}
	d.report.Emit(report.Event{
		Level: report.Failure, Rule: rules.StateNotSaved, Action: "explained",
		Text: what + " " + next + "\n  " + d.dir.CommandLine("mend", "rescue"),
	})
}

// onHeldLock is for a remote lock that this user took on this machine. A killed run leaves one behind, as does one
// whose credentials expire while it loads the state. But so does a run that is still at work, so no command is given.
func (d adviser) onHeldLock(errs []rules.Diagnostic) {
	if d.keeper.Err() != nil || d.keeper.Path != "" || d.dir.ErroredState() != nil {
		return
	}
	if record, _ := d.keeper.Recall(); record != nil && slices.ContainsFunc(errs, refusedLock) {
		d.report.Fail("an earlier run in this directory could not release its lock; "+
			"to release it if it is still that run's, run:\n  %s", d.dir.CommandLine("mend", "rescue"))
		return
	}
	for _, e := range errs {
		if lock, found := state.ParseLock(e.Detail); found && lock.Who == state.Me() {
			d.report.Fail("the lock %s was taken by this user on this machine, at %s; "+
				"tfmend cannot tell whether that run has ended, and leaves the lock alone. "+
				"Once you know that it has, release the lock by hand and run the command again",
				lock.ID, lock.Created.Format(time.RFC3339))
		}
	}
}

func refusedLock(d rules.Diagnostic) bool { return strings.Contains(d.Detail, "Lock Info:") }
