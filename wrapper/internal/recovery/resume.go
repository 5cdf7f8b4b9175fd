package recovery

import (
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"tfmend/internal/addr"
	"tfmend/internal/words"
	"tfmend/rules"
	"tfmend/wrapper/internal/cmdline"
	"tfmend/wrapper/internal/inputs"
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
	inputs    inputs.Frozen
	renewed   cmdline.Env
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
	variables *inputs.Approved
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
	in, err := r.inputs.Renew(a.Plan, r.tf.Env, r.renewed)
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
	s.config = in.Config
	s.ledger = s.ledger.Dispose(func(address string) remainder.Status {
		return disposal(a, facts.Now.Find(address), r.rules.Type(addr.Type(address)), in.Config.HasProvisioner(address))
	})
	err = checkRecorded(a, s.ledger)
	if left := s.ledger.With(remainder.Tainted); len(left) > 0 {
		err = errors.Join(err, leftTainted(r.tf.Dir, left))
	}
	if err != nil {
		return s, err
	}
	if s.variables = in; len(in.Ignored) > 0 {
		r.report.Warn("%s", words.About(words.Distinct(in.Ignored),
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
	planned, _ := next.plan.Variables() // Terraform reports a damaged one
	l, err := r.approve(s, path, planned, remainder.Approved(next.plan), next.base)
	if err == nil {
		l.Plan, err = planfile.Parse(data)
	}
	return l, err
}

// approve announces the changes in the plan at path, asks for them if the user's
// command would have, and returns their apply.
func (r resumer) approve(
	s standing, path string, planned map[string]json.RawMessage, changes []rules.Change, base *rules.State,
) (launch, error) {
	call, err := s.variables.ApplyCall(r.scratch, r.command.Flags, path, planned)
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
		Call:  call,
		Retry: a.Retry + 1, MayRecover: a.Retry+1 < r.retries, Before: base, Stored: s.stored.State,
		Kept: kept, Owed: a.owed(),
	}, nil
}
