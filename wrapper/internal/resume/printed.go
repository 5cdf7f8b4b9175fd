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
func cutPrinted(r runner, a *attempt) (c cut, err error) {
	refreshed := cmp.Or(a.Stored, tfstate.Empty()).Clone()
	seen, err := refresh(r, a, refreshed)
	if err != nil {
		return c, err
	}
	renewed := renewal{variables: r.inputs.Renewed, data: renewData(a.config, refreshed, seen.state)}
	if err := cmp.Or(checkRenewed(a, renewed), checkRestored(a, refreshed)); err != nil {
		return c, err
	}
	// A refresh would let drift into the plan. Data sources are read without one, except in a destroy.
	flags := r.scopeFlags().With("replace", a.replacements(refreshed, r.Command.Flags)...)
	if !flags.Bool("destroy", false) {
		flags = flags.With("refresh", "false")
	}
	path, err := planAgain(r, flags)
	if err != nil {
		return c, err
	}
	if c.source, c.plan, c.origin, err = openPlan(path); err != nil {
		return c, stop(nil, "cannot read the new plan: %v", err)
	}
	if err := cmp.Or(checkData(a, c.origin, trace.Reads{}), checkFiles(r.Job, a)); err != nil {
		return c, err
	}
	// Data sources keep what the first attempt stored, and outputs come from what is applied.
	c.base = c.origin.Clone()
	for _, read := range refreshed.DataSources() {
		c.base.Put(read)
	}
	takeRefresh(a, c.base, seen.state)
	// Terraform records no dependencies for an import that it has nothing to update in.
	for _, address := range a.changes.where(func(c change) bool { return c.Import && c.status == cutOff }) {
		if o := c.base.Find(address); o != nil {
			o.TakeDependencies(a.Unrepaired.Find(address))
		}
	}
	c.plan.ForgetOutputs()
	c.plan.Changes, err = restOfPrinted(a, c.plan, c.base)
	return c, err
}

func planAgain(r runner, flags config.Flags) (string, error) {
	path, _, err := r.plan("new.tfplan", flags)
	if _, failed := errors.AsType[tfcli.Failure](err); failed {
		err = fmt.Errorf("planning again failed: %w", err)
	}
	return path, err
}

// colourInKey matches a key such as "[default]", which a plan's heading takes for a colour and leaves out.
var colourInKey = lazy.Regexp(`(?i)\[".*\[[a-z_]+\].*"\]`)

// match gives, for each change of a new plan, the action that the remainder has for it, or "" if it is finished or
// was not printed. It stops if a printed change has grown or is missing. The rest will be applied to base.
func match(a *attempt, next []tfplan.Change, base *tfstate.State) ([]tfplan.Action, error) {
	index, deposed := a.changes.index(), deposedKeys(base)
	// deletes counts the printed deletes at each address, whose keys a -json run does not give.
	deletes, matched := map[string]int{}, map[string]bool{}
	for _, address := range a.changes.where(func(c change) bool { return c.Action == tfplan.Delete }) {
		deletes[address]++
	}
	actions := make([]tfplan.Action, len(next))
	for i, n := range next {
		switch c, printed := index[objectKey{n.Address, ""}]; {
		case n.Deposed != "":
			own := slices.Contains(c.deposing, n.Deposed)
			wanted := own || deletes[n.Address] > 0 || n.Action == tfplan.Forget && printed
			if !own {
				deletes[n.Address]--
			}
			if wanted && slices.Contains(deposed[n.Address], n.Deposed) {
				actions[i] = n.Action
			}
		case printed && !c.made():
			actions[i], matched[n.Address] = remainingAction(c, n.Action, base.Find(n.Address) != nil)
		case n.Action == tfplan.NoOp:
			actions[i] = n.Action
		case !printed && colourInKey().MatchString(n.Address):
			return nil, stop([]string{n.Address}, "Terraform does not print the key of %s as it is, "+
				"so tfmend cannot tell whether its change was approved", n.Address)
		}
	}
	other := a.changes.where(func(c change) bool {
		needless := c.maybeDeposed || c.removes() && base.Find(c.Address) == nil
		return !c.made() && c.Deposed == "" && !matched[c.Address] && !needless
	})
	return actions, stopFor(other, "resource", "a new plan has another action than the approved one for %s", "")
}

// remainingAction returns what is left to do of a change for which the new plan has the action next.
// exists says whether the refresh left its object in the state.
func remainingAction(c change, next tfplan.Action, exists bool) (_ tfplan.Action, approved bool) {
	inPlace := next == tfplan.NoOp || next == tfplan.Update
	switch {
	case c.creates() && !exists && next != tfplan.Delete && next != tfplan.Forget:
		return tfplan.Create, true
	case c.status == kept && next == tfplan.Replace:
		return tfplan.Update, true
	case next == tfplan.Replace && (c.status == replaced || c.Action == tfplan.Replace):
		return next, true
	// With dead credentials a provider may call an object gone, so that the plan printed
	// its create. That approves its update.
	case inPlace && !c.removes():
		return tfplan.Update, true
	case c.removes() && !exists:
		return "", true
	case c.removes() && next == c.Action, c.maybeDeposed && next == tfplan.NoOp:
		return next, true
	default:
		return "", false
	}
}

// restOfPrinted returns the entries of a new plan that are approved and outstanding.
// Their values are left unknown, since the new plan took them from data sources
// that may have changed. The apply works them out again from base.
func restOfPrinted(a *attempt, next *planfile.Plan, base *tfstate.State) (rest []planfile.Change, _ error) {
	actions, err := match(a, next.Approved(), base)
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
		action, planned := actions[0], entry.Plain().Action
		switch actions = actions[1:]; {
		case action == tfplan.Create:
			entry = entry.Blanked(planfile.Create)
		case action == tfplan.Update:
			entry = entry.Blanked(planfile.Update)
		case action == tfplan.Replace:
			entry = entry.Blanked(entry.Action)
		case action == "" && (planned == tfplan.Update || planned == tfplan.Replace):
			entry = entry.Withdrawn()
		case action == "":
			continue
		}
		rest = append(rest, entry)
	}
	return rest, nil
}

// replanEncrypted is for plans that OpenTofu encrypts. One cannot be edited, so a new one is the remainder
// only if it holds just what is outstanding, and its refresh is the resume's. encrypted is false if it is not.
func replanEncrypted(r runner, a *attempt) (_ *Remainder, encrypted bool, _ error) {
	path, err := planAgain(r, r.scopeFlags().With("replace", a.replacements(a.Stored, r.Command.Flags)...))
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
		return nil, true, stop(nil, "the new plan makes changes that tfmend cannot follow")
	}
	seen := refreshResult{state: tfstate.Prior(text), samples: chooseSamples(a, nil)}
	if err := checkRefreshed(r, a, a.Stored, seen); err != nil {
		return nil, true, err
	}
	actions, err := match(a, plan.Changes, a.Stored)
	if err != nil {
		return nil, true, err
	}
	for i, c := range plan.Changes {
		// The plan has refreshed, so where it has nothing to update, nothing is left to.
		if actions[i] != c.Action && (actions[i] != tfplan.Update || c.Action != tfplan.NoOp) {
			return nil, true, stop(nil, "a new plan would %s %s, and an encrypted plan cannot be edited", c.Action, c.Address)
		}
	}
	reads, _ := trace.ResourceReads(a.config, a.changes.toWrite()...)
	err = cmp.Or(checkRestored(a, a.Stored), checkRenewed(a, renewal{variables: r.inputs.Renewed}),
		checkData(a, seen.state, reads), checkFiles(r.Job, a))
	return &Remainder{Base: a.Stored, runner: r, attempt: a, path: path, changes: plan.Changes}, true, err
}
