package watch

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"tfmend/rules"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/output"
	"tfmend/wrapper/internal/report"
	"tfmend/wrapper/internal/rescue"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/tfcli"
)

// holder describes the attempt as the holder of the state lock.
func (runner) holder(a Attempt, said *output.Transcript, started time.Time) rescue.Holder {
	h, by := rescue.Holder{Command: a.Command, Started: started}, cmp.Or(said.Working, time.Now())
	switch {
	case slices.ContainsFunc(a.Errors, rules.LockNotReleased) && !slices.ContainsFunc(a.Errors, rules.LockInDoubt):
		h.HeldAt = by
	case slices.ContainsFunc(a.Errors, rules.LoadRefused):
		// If it had the lock, it kept it: the unlock that followed at once had the same credentials.
		h.AskedBy, h.GrantedBy = by, by
	default:
		h.AskedBy, h.GrantedBy = by, said.Working
	}
	return h
}

// unfinished returns what the attempt could not save or release. earlier is errored.tfstate as it was before.
func (r runner) unfinished(a Attempt, earlier fs.FileInfo) rescue.Unfinished {
	written := a.Failed() && isNewer(r.tf.Dir.ErroredState(), earlier)
	unwritten := !written && r.command.Applies() && slices.ContainsFunc(a.Errors, rules.Unsaved)
	left := rescue.Unfinished{
		Unsaved: written || unwritten, Unwritten: unwritten,
		Locked: slices.ContainsFunc(a.Errors, rules.LockNotReleased),
	}
	timeout, _ := time.ParseDuration(r.command.Flags.Value("lock-timeout")) // Terraform's default is 0 too
	mayLeaveLock := func(d rules.Diagnostic) bool { return rules.MayLeaveLock(d, timeout > 0) }
	if !left.Any() && slices.ContainsFunc(a.Errors, mayLeaveLock) && r.mayKeepLock() {
		left.Locked, left.Unreported = true, true
	}
	return left
}

// mayKeepLock reports whether the command takes a lock that can outlast it, and that a rescue may release.
func (r runner) mayKeepLock() bool {
	at, err := state.Locate(r.tf.Dir.Root, r.tf.Dir.Data, r.tf.Workspace, "")
	return err == nil && at.Path == "" && !at.Hosted() && r.command.Name != "init" &&
		r.command.Flags.Bool("lock", true) && r.rules.On(rules.StateNotSaved)
}

// unlockAfterSuccess is for an import, which exits with 0 if only its unlock fails. It reports whether it acted.
func (f flow) unlockAfterSuccess(a Attempt) bool {
	if a.Failed() || !a.Unfinished.Any() {
		return false
	}
	if f.job.Observe {
		step := decide(a, f.situation())
		f.access.remember(a)
		f.advise.observed(a, Step{Renew: step.Renew, Rescue: step.Rescue})
		return false
	}
	return !f.giveUp(a).Any()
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
		if a.Verdicts[i].Asks(rules.Recheck) && a.ofLostBackend(d) {
			return true
		}
	}
	return false
}

// checkBackendFailure fails if the attempt lost its backend in a way that allows no retry.
// One that never loaded the state has changed nothing, so its errors decide.
func (a Attempt) checkBackendFailure() error {
	if a.Unfinished.Any() && !a.Unfinished.Unreported && !a.backendExpired() {
		return errors.New("the backend failed, and nothing shows that its credentials had expired")
	}
	return nil
}

// onBackend explains a state that is still unsaved, or a lock that is still held.
func (d adviser) onBackend(a Attempt, left rescue.Unfinished, why error) {
	if d.rules.On(rules.StateNotSaved) && left.Any() {
		d.onUnfinished(left, errors.Is(why, rescue.ErrUnproven))
		// The caller gives the reason only if a rule knew one of the errors.
		if why != nil && !a.Known() && errors.Is(why, rescue.ErrUnproven) {
			d.report.Fail("%v", why)
		}
		return
	}
	// The attempt's own errors have had their advice, but not those of a call that the user did not see.
	failure, _ := errors.AsType[tfcli.Failure](why)
	if i := slices.IndexFunc(a.Errors, rules.LockRefused); i >= 0 {
		d.onHeldLock(a.Errors[i])
	} else if i := slices.IndexFunc(failure.Errors, rules.LockRefused); i >= 0 {
		if v := d.rules.Classify(failure.Errors[i]); v.Rule == rules.StateLocked {
			d.report.Emit(report.Event{
				Level: report.Failure, Rule: v.Rule, Action: "explained", Text: v.Advice + " (" + v.Rule + ")",
			})
		}
		d.onHeldLock(failure.Errors[i])
	}
}

// onUnfinished says what is left, and points to the command that can finish the rescue. It prints no command that
// breaks the lock: by the time that someone runs it, the lock may be another run's. unproven is set if it may be
// already.
func (d adviser) onUnfinished(left rescue.Unfinished, unproven bool) {
	const file = config.ErroredFile
	what, next := "the state is still locked.", "Once the backend answers, with working credentials, run:"
	switch {
	case left.Unwritten:
		// Terraform claims to have written the file even if it could not create it.
		what = "this run's state reached neither the backend nor " + file + ". If Terraform printed it above, " +
			"save that as " + file + "; if not, import what this run created before you apply."
	case left.Unsaved:
		what = "this run's state is only in " + d.tf.Dir.Path(file) + ", which is kept; do not apply before it is saved."
	case left.Unreported:
		what = "this run may have left the state locked."
	}
	if unproven {
		next = "Another run may hold the lock or have written. Once it has ended, see what can be done with:"
	}
	d.report.Emit(report.Event{
		Level: report.Failure, Rule: rules.StateNotSaved, Action: "explained",
		Text: what + " " + next + "\n  " + d.tf.Dir.CommandLine("mend", "rescue"),
	})
}

// onHeldLock adds what the error of a held lock does not show: who holds it, where the backend
// has to be asked, and whether that is an earlier run in this directory.
func (d adviser) onHeldLock(refusal rules.Diagnostic) {
	if d.store.Unlocated != nil || d.store.Path != "" || d.store.Hosted() {
		return
	}
	rescuer := rescue.New(d.tf, d.store, d.report.Announce)
	lock, found := rules.ParseLock(refusal.Summary + " " + refusal.Detail)
	if !found && d.rules.On(rules.StateLocked) {
		if asked := rescuer.AskHolder(); asked != nil {
			lock, found = *asked, true
			d.report.Fail("the backend says that %s (%s)", lock.Describe(time.Now()), rules.StateLocked)
		}
	}
	// With an errored.tfstate, the run began by pointing to the rescue.
	if !d.rules.On(rules.StateNotSaved) || d.tf.Dir.ErroredState() != nil || d.store.LockEndsWithSession() {
		return
	}
	if record, _ := rescuer.FindRecord(); record != nil && (!found || record.Matches(lock)) {
		d.report.Fail("an earlier run in this directory could not release its lock; "+
			"to release it if it is still that run's, run:\n  %s", d.tf.Dir.CommandLine("mend", "rescue"))
	}
}
