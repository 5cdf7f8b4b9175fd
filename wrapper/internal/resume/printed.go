package resume

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"tfmend/internal/addr"
	"tfmend/internal/lazy"
	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/tfcli"
	"tfmend/wrapper/internal/trace"
)

// cutPrinted cuts the remainder from a new plan. What was approved is the printed addresses and actions.
func (r *run) cutPrinted() (c cut, err error) {
	refreshed := cmp.Or(r.Stored, tfstate.Empty()).Clone()
	seen, err := r.refresh(refreshed)
	if err != nil {
		return c, err
	}
	r.takeRefresh(refreshed, seen.state)
	if err := cmp.Or(r.checkRenewed(r.renewData(refreshed, seen.state), nil), r.checkRestored(refreshed)); err != nil {
		return c, err
	}
	// A refresh would let drift into the plan. Data sources are read without one, except in a destroy.
	flags := r.scopeFlags().With("replace", r.replacements(refreshed)...)
	if !flags.Bool("destroy", false) {
		flags = flags.With("refresh", "false")
	}
	path, err := r.planAgain(flags)
	if err != nil {
		return c, err
	}
	if c.source, c.plan, c.origin, err = openPlan(path); err != nil {
		return c, r.stop(nil, "cannot read the new plan: %v", err)
	}
	if err := cmp.Or(r.checkData(c.origin, trace.Reads{}), r.checkFiles()); err != nil {
		return c, err
	}
	// Data sources keep what the first attempt stored, and outputs come from what is applied.
	c.base = c.origin.Clone()
	for _, read := range refreshed.DataSources() {
		c.base.Put(read)
	}
	r.takeRefresh(c.base, seen.state)
	// Terraform records no dependencies for an import that it has nothing to update in.
	for _, address := range r.changes.where(func(c change) bool { return c.Import && c.status == cutOff }) {
		if o := c.base.Find(address); o != nil {
			o.TakeDependencies(r.Unrepaired.Find(address))
		}
	}
	c.plan.ForgetOutputs()
	c.plan.Changes, err = r.restOfPrinted(c.plan, c.base)
	return c, err
}

// scopeFlags are the user's flags that say what to plan, but for variables and replacements.
func (r *run) scopeFlags() config.Flags {
	given := r.Command.Flags
	flags := append(given.OfAnyOperation(), given.Only("destroy", "target", "target-file", "exclude", "exclude-file")...)
	if r.Command.Name == "destroy" {
		return flags.With("destroy", "true")
	}
	return flags
}

func (r *run) planAgain(flags config.Flags) (string, error) {
	path, _, err := r.plan("new.tfplan", flags)
	if _, failed := errors.AsType[tfcli.Failure](err); failed {
		err = fmt.Errorf("planning again failed: %w", err)
	}
	return path, err
}

// replacements returns the addresses for which the new plan needs -replace. Terraform forgets a
// replace_triggered_by once its trigger is applied, and never stores -replace.
func (r *run) replacements(base *tfstate.State) []string {
	falselyGone := r.changes.where(func(c change) bool {
		return c.Action == tfplan.Create && c.status == cutOff && base.Find(c.Address) != nil
	})
	// A replacement that was printed only because something was falsely gone is not wanted.
	// The new plan makes it again by itself, unless a flag or another trigger had asked for it.
	forced := func(address string) bool {
		return slices.ContainsFunc(r.Command.Flags.Only("replace"), func(f config.Flag) bool {
			return trace.SetOf(f.Value).Has(address)
		}) || slices.ContainsFunc(r.inputs.Config.Triggers(address), func(t trace.Trigger) bool {
			return slices.ContainsFunc(r.changes, func(c change) bool {
				return t.On.Has(c.Address) && !slices.Contains(falselyGone, c.Address)
			})
		})
	}
	return r.changes.where(func(c change) bool {
		o := base.Find(c.Address)
		return c.Action == tfplan.Replace && (c.status == waiting || c.status == cutOff) && o != nil &&
			(!slices.ContainsFunc(falselyGone, o.DependsOn) || forced(c.Address))
	})
}

// fate is what becomes of a change in the new plan.
type fate int

const (
	// apply is for a change that was printed and is outstanding, and for a no-op.
	apply fate = iota
	// strike is for one that is finished or was not printed.
	strike
	// replan is for an object that exists, and that the apply is to bring up to date in place.
	replan
	// recreate is for an object that is in the state, but that the refresh found gone.
	recreate
)

// colourInKey matches a key such as "[default]", which a plan's heading takes for a colour and leaves out.
var colourInKey = lazy.Regexp(`(?i)\[".*\[[a-z_]+\].*"\]`)

// match gives the fate of each change of a new plan. It stops if a printed change has grown
// or is missing. base is the state that the rest will be applied to.
func (r *run) match(next []tfplan.Change, base *tfstate.State) ([]fate, error) {
	index, deposed := r.changes.index(), deposedKeys(base)
	// deletes counts the printed deletes at each address, whose keys a -json run does not give.
	deletes, matched := map[string]int{}, map[string]bool{}
	for _, address := range r.changes.where(func(c change) bool { return c.Action == tfplan.Delete }) {
		deletes[address]++
	}
	fates := make([]fate, len(next))
	for i, n := range next {
		switch c, printed := index[objectKey{n.Address, ""}]; {
		case n.Deposed != "":
			own := slices.Contains(c.deposing, n.Deposed)
			wanted := own || deletes[n.Address] > 0 || n.Action == tfplan.Forget && printed
			if !own {
				deletes[n.Address]--
			}
			if !wanted || !slices.Contains(deposed[n.Address], n.Deposed) {
				fates[i] = strike
			}
		case printed && !c.made():
			fates[i], matched[n.Address] = c.match(n, base.Find(n.Address) != nil)
		case n.Action != tfplan.NoOp && !printed && colourInKey().MatchString(n.Address):
			return nil, r.stop([]string{n.Address}, "Terraform does not print the key of %s as it is, "+
				"so tfmend cannot tell whether its change was approved", n.Address)
		case n.Action != tfplan.NoOp:
			fates[i] = strike
		}
	}
	if other := r.changes.where(func(c change) bool {
		needless := c.maybeDeposed || c.removes() && base.Find(c.Address) == nil
		return !c.made() && c.Deposed == "" && !matched[c.Address] && !needless
	}); len(other) > 0 {
		return nil, r.stop(other, "a new plan has another action than the approved one for %s", count(other, "resource"))
	}
	return fates, nil
}

// match judges n, the new plan's change of the same object. exists says whether the refresh left that in the state.
func (c change) match(n tfplan.Change, exists bool) (_ fate, approved bool) {
	inPlace := n.Action == tfplan.NoOp || n.Action == tfplan.Update
	switch {
	case c.creates() && !exists && n.Action == tfplan.Create:
		return apply, true
	case c.creates() && !exists && (inPlace || n.Action == tfplan.Replace):
		return recreate, true
	case c.status == kept && n.Action == tfplan.Replace:
		return replan, true
	case n.Action == tfplan.Replace && (c.status == replaced || c.Action == tfplan.Replace):
		return apply, true
	// With dead credentials a provider may call an object gone, so that the plan printed
	// its create. That approves its update.
	case inPlace && !c.removes():
		return replan, true
	case c.removes() && !exists:
		return strike, true
	case c.removes() && n.Action == c.Action, c.maybeDeposed && n.Action == tfplan.NoOp:
		return apply, true
	default:
		return strike, false
	}
}

// restOfPrinted returns the entries of a new plan that are approved and outstanding.
// Their values are left unknown, since the new plan took them from data sources
// that may have changed. The apply works them out again from base.
func (r *run) restOfPrinted(next *planfile.Plan, base *tfstate.State) (rest []planfile.Change, _ error) {
	fates, err := r.match(next.Approved(), base)
	if err != nil {
		return nil, err
	}
	for _, entry := range next.Changes {
		if !addr.Managed(entry.Address) {
			if readAlready(entry, base) {
				entry = entry.Finished()
			}
			rest = append(rest, entry)
			continue
		}
		fate, action := fates[0], entry.Plain().Action
		switch fates = fates[1:]; {
		case fate == replan:
			entry = entry.Replanned()
		case fate == recreate:
			entry = entry.Recreated()
		case fate == strike && (action == tfplan.Update || action == tfplan.Replace):
			entry = entry.Withdrawn()
		case fate == strike:
			continue
		case action == tfplan.Create || action == tfplan.Update || action == tfplan.Replace:
			entry = entry.Blanked()
		}
		rest = append(rest, entry)
	}
	return rest, nil
}

// replanEncrypted is for plans that OpenTofu encrypts. One cannot be edited, so a new one is the remainder
// only if it holds just what is outstanding, and its refresh is the resume's. encrypted is false if it is not.
func (r *run) replanEncrypted() (_ *Remainder, encrypted bool, _ error) {
	path, err := r.planAgain(r.scopeFlags().With("replace", r.replacements(r.Stored)...))
	if err != nil {
		return nil, true, err
	}
	if _, err := planfile.Open(path); !errors.Is(err, planfile.ErrOpaque) {
		return nil, false, nil
	}
	text, err := r.Terraform.ShowPlan(path)
	if err != nil {
		return nil, true, err
	}
	plan, err := tfplan.Parse(bytes.NewReader(text))
	if err != nil || plan.Opaque() {
		return nil, true, r.stop(nil, "the new plan makes changes that tfmend cannot follow")
	}
	seen := refreshResult{state: tfstate.Prior(text)}
	if err := r.checkRefreshed(r.Stored, seen, r.chooseSamples(nil)); err != nil {
		return nil, true, err
	}
	fates, err := r.match(plan.Changes, r.Stored)
	for i, fate := range fates {
		c := plan.Changes[i]
		if inPlace := c.Action == tfplan.NoOp || c.Action == tfplan.Update; fate != apply && (fate != replan || !inPlace) {
			err = r.stop(nil, "a new plan would %s %s, and an encrypted plan cannot be edited", c.Action, c.Address)
		}
	}
	reads, _ := r.inputs.Config.ResourceReads(r.toWrite()...)
	err = cmp.Or(err, r.checkRestored(r.Stored), r.checkRenewed(nil, nil), r.checkData(seen.state, reads), r.checkFiles())
	return &Remainder{Base: r.Stored, run: r, path: path, changes: plan.Changes}, true, err
}
