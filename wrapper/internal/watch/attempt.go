package watch

import (
	"slices"
	"strings"

	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/internal/words"
	"tfmend/rules"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/repair"
	"tfmend/wrapper/internal/rescue"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/tfcli"
)

// launch is a call to run in the user's sight, with what is known of it beforehand.
type launch struct {
	Call tfcli.Call
	// Gate, unless it is nil, holds the output back.
	Gate *proc.Gate
	// Retry is the number of attempts that came before.
	Retry int
	// Final is set for a stage of a cluster change, which is never retried.
	Final bool
	// Before is the state that an apply starts from, or nil if that is not known.
	Before *tfstate.State
	// Stored is the state that a remainder was made over. Unlike Before, it has the objects that the refresh missed.
	Stored *tfstate.State
	// Plan is the saved plan or the remainder that is applied, if there is one that can be read.
	Plan *planfile.File
	// Kept are the tainted objects that the remainder takes as whole.
	Kept []string
}

// Attempt is one finished run of the user's command, or of the apply that resumes it.
type Attempt struct {
	launch
	// Saved is set if the user's command names a saved plan.
	Saved bool

	Exit     proc.Exit
	Errors   []rules.Diagnostic
	Progress *tfplan.Progress
	// Verdicts has one verdict for each error. Others has those on the errors that
	// do not come from losing the backend, as they stand once that is put right.
	Verdicts, Others []rules.Verdict
	// Declined is set if the user did not approve the plan.
	Interrupted, Declined bool
	Unfinished            rescue.Unfinished
	Holder                rescue.Holder
	// Blind is set if it may have applied changes without reporting them.
	Blind bool

	journal *state.Journal
	// left is what no rescue has put right of Unfinished.
	left rescue.Unfinished
	// serial is the state's before the refresh command ran, or nil if that is not known.
	serial *uint64
}

// Failed reports whether the attempt failed. The exit code 2 of plan -detailed-exitcode is no failure.
func (a Attempt) Failed() bool { return a.Exit.Code != 0 && (a.Exit.Code != 2 || len(a.Errors) > 0) }

// Known reports whether a rule has something to say about any of the errors.
func (a Attempt) Known() bool {
	return slices.ContainsFunc(a.Verdicts, func(v rules.Verdict) bool {
		return v.Rule != rules.Unknown || v.Advice != ""
	})
}

// Asks reports whether any verdict asks for one of these needs.
func (a Attempt) Asks(needs rules.Need) bool {
	return slices.ContainsFunc(a.Verdicts, func(v rules.Verdict) bool { return v.Asks(needs) })
}

// where returns the addresses of the errors whose verdict is picked.
func (a Attempt) where(pick func(rules.Verdict) bool) (addresses []string) {
	for _, v := range a.Verdicts {
		if v.Address != "" && pick(v) {
			addresses = append(addresses, v.Address)
		}
	}
	return words.Distinct(addresses)
}

// asking returns the addresses of the errors whose verdict asks for one of these needs.
func (a Attempt) asking(needs rules.Need) []string {
	return a.where(func(v rules.Verdict) bool { return v.Asks(needs) })
}

// ruleAsking names the first rule that asks for one of these needs, or is "" if none does.
func (a Attempt) ruleAsking(needs rules.Need) string {
	for _, v := range a.Verdicts {
		if v.Asks(needs) {
			return v.Rule
		}
	}
	return ""
}

// gotToWork reports whether Terraform went past loading the state, and so past
// its check that a saved plan is current.
func (a Attempt) gotToWork() bool {
	return a.Progress.Began() || slices.ContainsFunc(a.Errors, func(d rules.Diagnostic) bool { return d.Address != "" })
}

// approved returns the changes that the attempt set out to make, as far as they can be told.
func (a Attempt) approved() []tfplan.Change {
	if a.Plan != nil {
		if plan, err := a.Plan.Plan(); err == nil {
			return plan.Approved()
		}
	} else if printed, err := a.Progress.Plan(); err == nil {
		return printed.Changes
	}
	return nil
}

// begun returns those of the approved changes that may have altered the state.
func (a Attempt) begun() []tfplan.Change {
	return slices.DeleteFunc(slices.Clone(a.approved()), func(c tfplan.Change) bool {
		return a.Progress.Steps(c.Address) == tfplan.Steps{} && c.MovedFrom == "" && (!a.Blind || c.Action == tfplan.NoOp)
	})
}

// damage describes what the attempt may have done wrong to the state.
func (a Attempt) damage(approved []tfplan.Change) repair.Damage {
	faulted := a.where(func(v rules.Verdict) bool { return !v.Asks(rules.Recheck | rules.Untaint) })
	for _, d := range a.Errors {
		faulted = append(faulted, rules.RefusedAtApply(d))
	}
	return repair.Damage{
		Before: a.Before, Stored: a.Stored, Progress: a.Progress, Approved: approved, Errors: a.Errors,
		CredentialsDied: a.Asks(rules.Recheck), Blind: a.Blind,
		NotWhole: slices.DeleteFunc(faulted, func(address string) bool { return !slices.Contains(a.Kept, address) }),
	}
}

// overtaken reports whether another run wrote the state while the refresh command ran.
func (a Attempt) overtaken(now *tfstate.State) bool {
	return a.serial != nil && (now == nil || now.Serial != *a.serial)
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

// otherErrors returns the errors that Others are the verdicts on.
func (a Attempt) otherErrors() []rules.Diagnostic {
	return slices.DeleteFunc(slices.Clone(a.Errors), a.ofLostBackend)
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

// serialAhead is the most by which the serial of the attempt's errored.tfstate can be ahead of its last write,
// or 0 if that is not known. Each failed save raises the serial by one, and gives an error that has no address.
func (a Attempt) serialAhead(at state.Location) (ahead uint64) {
	// Once Terraform is told to stop, its saves fail in silence. A local state counts its serial in another way.
	if a.Interrupted || a.Exit.Code != 1 || at.Path != "" {
		return 0
	}
	finished := false
	for _, d := range a.Errors {
		switch {
		case d.Summary == "Failed to persist state to backend":
			// This one only follows the last failed save. OpenTofu raises the serial once more as it writes the file.
			if finished = true; !strings.Contains(d.Detail, "Terraform") {
				ahead++
			}
		case d.Address == "" && !rules.LockNotReleased(d):
			ahead++
		}
	}
	if !finished {
		return 0
	}
	return ahead
}
