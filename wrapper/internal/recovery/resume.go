package recovery

import (
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"tfmend/internal/addr"
	"tfmend/internal/words"
	"tfmend/rules"
	"tfmend/wrapper/internal/cmdline"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/recovery/remainder"
	"tfmend/wrapper/internal/recovery/verify"
	"tfmend/wrapper/internal/repair"
	"tfmend/wrapper/internal/report"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/team"
	"tfmend/wrapper/internal/tfcli"
	"tfmend/wrapper/internal/trace"
)

// resumer prepares the retry of an apply: the rest of the approved plan, and no
// more. Running the command again would do both less (a pending
// replace_triggered_by is forgotten) and more (timestamp() steps recur).
type resumer struct {
	tf        *tfcli.Client
	command   cmdline.Command
	savedPlan func() (*planfile.File, error)
	rules     team.Config
	retries   int
	report    *report.Reporter
	scratch   *state.Scratch
	mend      mender
	inputs    frozen
	renewed   cmdline.Env
	builder   coder
}

// standing is where a failed apply stands, once its state is checked and mended.
type standing struct {
	attempt Attempt
	// saved is the approved plan, or nil if the apply printed its own.
	saved    *planfile.Plan
	approved []rules.Change
	stored   remainder.Stored
	// doubted are the addresses whose entry in the state has been put back, or has lost its identity.
	doubted   []string
	ledger    remainder.Ledger
	config    *trace.Config
	variables variables
}

// rest is a remainder before it is written: a plan, the file that it is cut from, and its starting state.
type rest struct {
	plan   *planfile.Plan
	source *planfile.File
	base   *rules.State
	// origin is base before the look was taken into it.
	origin *rules.State
}

// afterLook wraps an error that stopped a resume after its look, which has shown that the credentials work.
type afterLook struct{ error }

func (e afterLook) Unwrap() error { return e.error }

// leanGC is a GC percentage that makes the garbage collector run early, since a resume
// holds several copies of the state.
const leanGC = 10

// resume checks and mends the state, looks at what is in flight, and makes and
// verifies the remainder. It returns the apply of that.
func (r resumer) resume(a Attempt, left mark) (launch, error) {
	defer debug.SetGCPercent(debug.SetGCPercent(leanGC))
	s, err := r.takeStock(a, left)
	if err != nil {
		return launch{}, err
	}
	announceRetry(r.report, a, "resuming")
	if s.saved == nil && r.tf.Encrypts() {
		if next, sealed, err := r.resumeSealed(s); sealed {
			return next, err
		}
	}
	var next rest
	if s.saved != nil {
		next, err = r.restOfSaved(s)
	} else {
		next, err = r.restOfPrinted(s)
	}
	if err != nil {
		return launch{}, err
	}
	l, err := r.prepare(s, next)
	if err != nil {
		return launch{}, afterLook{err}
	}
	return l, nil
}

// takeStock does all that needs no credentials but the backend's. It always mends
// the state, so that the next plan shows what remains if the resume goes no further.
func (r resumer) takeStock(a Attempt, left mark) (s standing, err error) {
	s.attempt = a
	if s.saved, s.approved, err = r.approvedPlan(a); err != nil {
		r.mend.withoutResuming(a, left, repair.Leftover{})
		return s, fmt.Errorf("cannot tell what is outstanding: %w", err)
	}
	stored, edits, err := r.mend.forResuming(a, left, s.approved)
	if err != nil {
		return s, err
	}
	s.stored, s.doubted = stored, a.asking(rules.Mending)
	for _, e := range edits {
		if e.Rule != rules.FailedUpdate {
			s.doubted = append(s.doubted, e.Address)
		}
	}
	in, err := r.inputs.check(r.tf, a.Plan)
	if err != nil {
		return s, err
	}
	facts := remainder.Facts{Progress: a.Progress, Before: a.Before, Now: stored.State, Doubted: s.doubted}
	if s.saved != nil && !stored.Written {
		facts.Now = a.Before
	}
	if s.ledger, err = remainder.Reckon(s.approved, facts); err != nil {
		return s, err
	}
	s.config = in.config
	s.ledger = s.ledger.Dispose(func(address string) remainder.Status {
		return disposal(a, facts.Now.Find(address), r.rules.Type(addr.Type(address)), in.config.HasProvisioner(address))
	})
	err = checkRecorded(a, s.ledger)
	if left := s.ledger.With(remainder.Tainted); len(left) > 0 {
		err = errors.Join(err, leftTainted(r.tf.Dir, left))
	}
	if err != nil {
		return s, err
	}
	if s.variables, err = newVariables(in, s.saved, r.tf.Env, r.renewed, r.inputs.env); len(s.variables.ignored) > 0 {
		r.report.Warn("%s", words.About(words.Distinct(s.variables.ignored),
			"the refresh command set it, but it is no credential; keeping the approved value"))
	}
	return s, err
}

func (r resumer) approvedPlan(a Attempt) (*planfile.Plan, []rules.Change, error) {
	switch {
	case a.Plan == nil && a.Saved:
		_, err := r.savedPlan()
		return nil, nil, fmt.Errorf("%s: %w", r.command.PlanFile(), err)
	case a.Plan != nil && a.Before == nil:
		return nil, nil, errors.New("the state inside the plan file cannot be read")
	case a.Progress.Opaque():
		return nil, nil, errors.New("the plan invokes actions or makes changes that tfmend cannot follow")
	case a.Plan == nil:
		printed, err := a.Progress.Plan()
		if err != nil {
			return nil, nil, err
		}
		return nil, printed.Changes, nil
	}
	plan, err := a.Plan.Plan()
	if err != nil {
		return nil, nil, fmt.Errorf("the plan file: %w", err)
	}
	return plan, remainder.Approved(plan), nil
}

// restOfSaved cuts the remainder from the approved plan file.
func (r resumer) restOfSaved(s standing) (rest, error) {
	a := s.attempt
	next := rest{plan: s.saved, source: a.Plan, base: remainder.SavedBase(a.Before, s.stored), origin: s.stored.State}
	if !s.stored.Written {
		next.origin = a.Before
		r.rules.Mend(next.base, a.Errors)
	}
	seen, err := r.look(s, next.base)
	if err != nil {
		return next, err
	}
	if err := s.takeLook(next.base, seen); err != nil {
		return next, afterLook{err}
	}
	if err := s.renewPlan(seen.plan); err != nil {
		return next, afterLook{err}
	}
	next.plan.Changes, err = remainder.OfSaved(s.saved.Changes, s.ledger, a.Before, next.base, encoder(r.tf))
	if err != nil {
		return next, afterLook{err}
	}
	return next, nil
}

// prepare writes and verifies the remainder, gets it approved, and returns its apply.
func (r resumer) prepare(s standing, next rest) (launch, error) {
	data, err := next.source.Rewrite(next.plan, next.base)
	if err != nil {
		return launch{}, fmt.Errorf("cannot write the rest of the plan: %w", err)
	}
	evidence := verify.Evidence{
		Source: next.source.Data, Progress: s.attempt.Progress, Stored: s.stored.State,
		Origin: next.origin, Doubted: s.doubted,
	}
	if s.saved == nil {
		evidence.Printed = &rules.Plan{Changes: s.approved}
	}
	if err := verify.Remainder(data, evidence); err != nil {
		return launch{}, fmt.Errorf("the rest of the plan did not pass its own check, "+
			"so nothing more was applied: %w", err)
	}
	path, err := r.scratch.File("remainder.tfplan", data)
	if err != nil {
		return launch{}, err
	}
	l, err := r.approve(s, path, remainder.Approved(next.plan), next.base)
	if err == nil {
		l.Call.Env = s.variables.agreeingWith(next.plan, l.Call.Env)
		l.Plan, err = planfile.Parse(data)
	}
	return l, err
}

// approve announces the changes in the plan at path, asks for them if the user's
// command would have, and returns their apply.
func (r resumer) approve(s standing, path string, changes []rules.Change, base *rules.State) (launch, error) {
	variables, err := s.variables.forApplying(r.tf, r.scratch)
	if err != nil {
		return launch{}, err
	}
	a := s.attempt
	kept := slices.DeleteFunc(s.ledger.With(remainder.Kept), func(address string) bool {
		return base.Find(address) == nil
	})
	announceRemainder(r.report, s, changes, base)
	if !a.Saved && !r.command.Flags.Bool("auto-approve", false) {
		if err := confirmRemainder(r.tf.Supervisor.Context(), r.report, changes, kept); err != nil {
			return launch{}, err
		}
	}
	added, changed, destroyed := a.Progress.Finished()
	r.report.Console.Carry(added+len(kept), changed, destroyed)
	return launch{
		Call:  r.call(s, r.tf.Compose("apply", slices.Concat(applyFlags(r.command.Flags), variables), path)),
		Retry: a.Retry + 1, MayRecover: a.Retry+1 < r.retries, Before: base, Stored: s.stored.State,
		Kept: kept, Owed: a.owed(),
	}, nil
}

// call gives a call only those of the renewed TF_VAR_ that are credentials.
func (resumer) call(s standing, c tfcli.Call) tfcli.Call {
	c.Env = c.Env.Without("TF_VAR_").With(s.variables.env.Only("TF_VAR_")...)
	return c
}

// operationFlags are those of the user's flags that say how to run, and not what to do.
func operationFlags(given cmdline.Flags) cmdline.Flags {
	return given.Only("lock", "lock-timeout", "parallelism", "state")
}

// applyFlags are those of the user's flags that the apply of a plan file takes, but for variables.
func applyFlags(given cmdline.Flags) cmdline.Flags {
	kept := given.Only("json", "no-color", "compact-warnings", "input", "backup", "auto-approve")
	return slices.Concat(operationFlags(given), kept)
}
