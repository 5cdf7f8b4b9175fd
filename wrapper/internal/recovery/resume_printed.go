package recovery

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"tfmend/rules"
	"tfmend/wrapper/internal/cmdline"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/recovery/remainder"
	"tfmend/wrapper/internal/tfcli"
	"tfmend/wrapper/internal/trace"
)

// restOfPrinted cuts the remainder from a new plan, for an apply that had no saved one.
func (r resumer) restOfPrinted(s standing) (next rest, err error) {
	if s.stored.State == nil {
		s.stored.State = rules.EmptyState()
	}
	looked := s.stored.Clone()
	seen, err := r.look(s, looked)
	if err != nil {
		return next, err
	}
	defer func() {
		if err != nil {
			err = afterLook{err}
		}
	}()
	if err := s.takeLook(looked, seen); err != nil {
		return next, err
	}
	// A refresh would let drift into the plan. Data sources are read without one, except in a destroy.
	flags := r.replanFlags().With("replace", r.replacements(s, looked)...)
	if !flags.Bool("destroy", false) {
		flags = flags.With("refresh", "false")
	}
	path, err := r.planAgain(s, flags)
	if err != nil {
		return next, err
	}
	if next.source, err = planfile.Open(path); err == nil {
		next.origin, err = next.source.State()
	}
	if err == nil {
		next.plan, err = next.source.Plan()
	}
	if err != nil {
		return next, fmt.Errorf("cannot read the new plan: %w", err)
	}
	if err := cmp.Or(s.checkMovedData(next.origin), s.checkFiles(r.tf.Dir, r.inputs.Started)); err != nil {
		return next, err
	}
	next.base = remainder.PrintedBase(next.origin, s.stored.State)
	if err := s.takeLook(next.base, seen); err != nil {
		return next, err
	}
	if err := s.checkUpdatesShow(next); err != nil {
		return next, err
	}
	next.plan.ForgetOutputs()
	if next.plan.Changes, err = remainder.OfPrinted(next.plan, s.ledger, next.base); err != nil {
		return next, notApproved(err)
	}
	return next, nil
}

// replacements returns the addresses for which the new plan needs -replace. Terraform
// forgets a replace_triggered_by once its trigger is applied, and never stores -replace.
// base is the state after the look.
func (r resumer) replacements(s standing, base *rules.State) []string {
	falselyGone := s.ledger.Where(func(i remainder.Item) bool {
		return i.Action == rules.Create && i.Status == remainder.InFlight && base.Find(i.Address) != nil
	})
	// A replacement that was printed only because something was falsely gone is not owed.
	// The new plan makes it again by itself, unless a flag or another trigger had asked for it.
	forced := func(address string) bool {
		return slices.ContainsFunc(r.command.Flags.Only("replace"), func(f cmdline.Flag) bool {
			return trace.SetOf(f.Value).Has(address)
		}) || slices.ContainsFunc(s.config.Triggers(address), func(t trace.Trigger) bool {
			return slices.ContainsFunc(s.ledger, func(i remainder.Item) bool {
				return t.On.Has(i.Address) && !slices.Contains(falselyGone, i.Address)
			})
		})
	}
	return s.ledger.Where(func(i remainder.Item) bool {
		o := base.Find(i.Address)
		owed := i.Action == rules.Replace && (i.Status == remainder.Waiting || i.Status == remainder.InFlight)
		// The empty attributes of a half-read object could fail the new plan. Planning its
		// replacement makes them unknown, and that replacement is then struck out.
		return i.HalfRead || owed && o != nil && (!slices.ContainsFunc(falselyGone, o.DependsOn) || forced(i.Address))
	})
}

// checkUpdatesShow fails if a failed update of a release would now do nothing. The state that it
// was put back to was read before Terraform took the lock, so another run may have written in between.
func (s standing) checkUpdatesShow(next rest) error {
	for _, c := range remainder.Approved(next.plan) {
		failed := storesFailedUpdate(c.Address) && slices.Contains(s.attempt.Progress.FailedUpdates(), c.Address)
		if failed && c.Action == rules.Keep && !next.base.Find(c.Address).DriftedFrom(s.stored.Find(c.Address)) {
			return fmt.Errorf("%s: its update failed, and no plan shows it any more, as another run wrote the state "+
				"just before this one began; compare its values with `helm get values`, "+
				"and upgrade it again", c.Address)
		}
	}
	return nil
}

func notApproved(err error) error {
	return fmt.Errorf("the new plan is not the approved one, so nothing more was applied; "+
		"plan again and review:\n%w", err)
}

// replanFlags are the user's flags that say what to plan, but for variables and replacements.
func (r resumer) replanFlags() cmdline.Flags {
	scope := r.command.Flags.Only("destroy", "target", "target-file", "exclude", "exclude-file")
	flags := slices.Concat(r.command.Flags.OfAnyOperation(), scope)
	if r.command.Name == "destroy" {
		return flags.With("destroy", "true")
	}
	return flags
}

// planAgain makes a plan out of the user's sight, and returns its path.
func (r resumer) planAgain(s standing, flags cmdline.Flags) (string, error) {
	path, _, err := r.plan(s, "new.tfplan", flags)
	if _, failed := errors.AsType[tfcli.Failure](err); failed {
		err = fmt.Errorf("planning again failed, so nothing more was applied: %w", err)
	}
	return path, err
}

// resumeSealed resumes an apply whose plans OpenTofu encrypts. Such a plan cannot be
// edited, so a new one is applied only if it holds just what is outstanding. Its
// refresh stands in for the look. sealed is false if plans turn out not to be encrypted.
func (r resumer) resumeSealed(s standing) (next launch, sealed bool, err error) {
	path, err := r.planAgain(s, r.replanFlags().With("replace", r.replacements(s, s.stored.State)...))
	if err != nil {
		return next, true, err
	}
	if _, err := planfile.Open(path); !errors.Is(err, planfile.ErrOpaque) {
		return next, false, nil
	}
	text, err := r.tf.ShowPlan(path)
	var plan *rules.Plan
	if err == nil {
		plan, err = rules.ParsePlan(bytes.NewReader(text))
	}
	if err == nil {
		err = s.checkSealed(plan, text)
	}
	if err == nil {
		next, err = r.approve(s, path, nil, plan.Changes, s.stored.State)
	}
	if err != nil {
		err = afterLook{err}
	}
	return next, true, err
}

func (s standing) checkSealed(plan *rules.Plan, text []byte) error {
	if plan.Opaque() {
		return errors.New("the new plan makes changes that tfmend cannot follow")
	}
	fates, err := s.ledger.Match(plan.Changes, s.stored.State)
	if err != nil {
		return notApproved(err)
	}
	for i, fate := range fates {
		c := plan.Changes[i]
		inPlace := c.Action == rules.Keep || c.Action == rules.Update
		if fate != remainder.Apply && (fate != remainder.Replan || !inPlace) {
			return fmt.Errorf("%s: the new plan would %s it, and an encrypted plan cannot be edited "+
				"to leave that out; plan again and review", c.Address, c.Action)
		}
	}
	if i := slices.IndexFunc(s.stored.Cut, rules.CutUpdate.OwesLastWrite); i >= 0 {
		return fmt.Errorf("%s: its update has yet to publish its new version, and an encrypted plan cannot be "+
			"edited to do that; publish it by hand, and then plan again", s.stored.Cut[i].Address())
	}
	if err := s.checkOneValue(nil, nil); err != nil {
		return err
	}
	// Outstanding work must not take another value from a data source than the first attempt read.
	reads, _ := s.config.ResourceReads(s.outstandingWrites()...)
	var changed func(module gjson.Result) error
	changed = func(module gjson.Result) (err error) {
		for _, resource := range module.Get("resources").Array() {
			address := resource.Get("address").Str
			for _, read := range reads.Data {
				if stored := s.stored.Find(address); stored != nil && read.Of.Has(address) &&
					!sameValue(plainPart(stored.Attribute(""), read.Path),
						plainPart(resource.Get("values"), read.Path)) {
					return fmt.Errorf("%s now gives another value to what remains, "+
						"and an encrypted plan cannot be given the old one; plan again and review", address)
				}
			}
		}
		for _, child := range module.Get("child_modules").Array() {
			err = cmp.Or(err, changed(child))
		}
		return err
	}
	return changed(gjson.GetBytes(text, "prior_state.values.root_module"))
}
