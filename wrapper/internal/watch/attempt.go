package watch

import (
	"io/fs"
	"slices"
	"time"

	"tfmend/internal/addr"
	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/internal/words"
	"tfmend/rules"
	"tfmend/wrapper/internal/config"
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
	// Retry is the number of attempts that came before.
	Retry int
	// MayRecover is set if a failure need not be the end.
	MayRecover bool
	// Before is the state that an apply starts from, or nil if that is not known.
	Before *tfstate.State
	// Stored is the state that a remainder was made over. Unlike Before, it has the objects that the refresh missed.
	Stored *tfstate.State
	// Plan is the saved plan or the remainder that is applied, if there is one that can be read.
	Plan *planfile.File
	// Kept are the tainted objects that the remainder takes as whole.
	Kept []string
}

// Attempt is one finished run of the user's command, or of the apply that resumes
// it. It is a value: nothing changes it afterwards.
type Attempt struct {
	launch
	// Command is the user's subcommand. Saved is set if it names a saved plan.
	Command string
	Saved   bool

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
}

// runner makes attempts.
type runner struct {
	tf          *tfcli.Client
	command     config.Command
	rules       rules.Set
	openJournal func(before *tfstate.State) *state.Journal
	canRenew    bool
	cache       *cacheUser
	relay       *relayer
}

func (r runner) attempt(l launch) (Attempt, error) {
	a := Attempt{
		launch: l, Command: r.command.Name, Saved: r.command.PlanFile() != "", journal: r.openJournal(l.Before),
	}
	leave := r.cache.enter(r.tf.Supervisor.Context())
	earlier, started := r.tf.Dir.ErroredState(), time.Now()
	exit, said, err := r.relay.show(r.tf, &a.launch, func(d rules.Diagnostic) bool {
		return l.MayRecover && r.rules.Classify(d).Rule != rules.Unknown
	})
	leave(said.Errors)
	if err != nil {
		a.journal.Discard()
		return Attempt{}, err
	}
	a.Exit, a.Errors, a.Progress, a.Interrupted = exit, said.Errors, &said.Progress, said.Interrupted
	a.Declined = said.Declined
	a.Holder, a.Unfinished = r.holder(a, said, started), r.unfinished(a, earlier)
	a.Verdicts = r.judge(a, a.Errors)
	a.Others = r.judge(a, slices.DeleteFunc(slices.Clone(a.Errors), a.ofLostBackend))

	// OpenTofu's -concise prints the plan, and nothing of its progress.
	_, unplanned := a.Progress.Plan()
	a.Blind = a.Failed() && r.command.Applies() && r.command.Flags.Bool("concise", false) &&
		(a.Saved || unplanned == nil)

	// A Terraform that exits by itself has reported every update that it began. If
	// none of those can have been stored wrongly, the journal is not needed.
	if a.Exit.Code <= 1 && !a.Unfinished.Unsaved && !a.Blind &&
		!slices.ContainsFunc(a.Progress.FailedUpdates(), storesFailedUpdate) {
		a.journal.Discard()
	}
	return a, nil
}

// judge gives the verdicts on errors of the attempt.
func (r runner) judge(a Attempt, errs []rules.Diagnostic) []rules.Verdict {
	return r.rules.ClassifyRun(errs, rules.Run{
		Renewable: r.canRenew, Earlier: a.Saved || a.Retry > 0, Progress: a.Progress, StateRead: a.Before != nil,
		PluginCache: r.cache.configured(), Providers: r.tf.Dir.Providers,
	})
}

func storesFailedUpdate(address string) bool {
	return rules.TypeOf(addr.Type(address)).StoresFailedUpdate
}

func isNewer(now, earlier fs.FileInfo) bool {
	return now != nil && (earlier == nil || !now.ModTime().Equal(earlier.ModTime()) || now.Size() != earlier.Size())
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

// pause is the longest wait that any rule asks for before a retry.
func (a Attempt) pause() (longest time.Duration) {
	for _, v := range a.Verdicts {
		longest = max(longest, rules.Named(v.Rule).Pause)
	}
	return longest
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
		Distrusted: a.Asks(rules.Recheck), Blind: a.Blind,
		NotWhole: slices.DeleteFunc(faulted, func(address string) bool { return !slices.Contains(a.Kept, address) }),
	}
}
