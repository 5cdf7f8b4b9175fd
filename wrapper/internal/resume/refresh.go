package resume

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"tfmend/internal/addr"
	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/internal/words"
	"tfmend/rules"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/credentials"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/tfcli"
)

// refreshResult is what a refresh-only plan read.
type refreshResult struct {
	plan  *planfile.Plan
	state *tfstate.State
	// unread are the targets that the plan did not get to, and failure is its error then.
	// Half-way through an apply, a local or a data source may fail for want of what is not made yet.
	unread  []string
	failure error
}

func (s refreshResult) missed(address string) bool { return slices.Contains(s.unread, address) }

const (
	// readyWithin is the longest that a kept object is waited for, about as long as providers wait for a create.
	readyWithin = 30 * time.Minute
	// The pause between two refreshes doubles from the first of these to the second.
	firstPause, longestPause = time.Second, 30 * time.Second
	// maxSamplings is how often objects are chosen to confirm the account, if a refresh cannot get to them.
	maxSamplings = 3
)

// refresh reads what was cut off and takes the steps that go by it. Then it waits until the
// kept objects are ready. base is the state that the remainder will start from.
func (r *run) refresh(base *tfstate.State) (refreshResult, error) {
	for pause, began := firstPause, time.Now(); ; pause = min(2*pause, longestPause) {
		seen, samples, err := r.refreshWithSamples(base)
		if err == nil {
			err = r.checkRefreshed(base, seen, samples)
		}
		if err != nil {
			return seen, err
		}
		limit := readyWithin
		unready := slices.DeleteFunc(r.changes.with(kept), func(address string) bool {
			o, ready := seen.state.Find(address), rules.TypeOf(addr.Type(address)).Ready
			if o == nil || ready == nil || ready(o.Attribute("").Raw) {
				return true
			}
			if own, err := time.ParseDuration(o.Attribute("timeouts.create").Str); err == nil {
				limit = min(limit, own)
			}
			return false
		})
		switch {
		case len(unready) == 0:
			return seen, nil
		case time.Since(began) > limit:
			return seen, r.stopTainted(unready, "%s left a tainted object that is not ready after "+limit.String())
		case pause == firstPause:
			r.Report.Announce("%s", words.About(unready, "created, but not ready yet; waiting for up to "+limit.String()))
		}
		select {
		case <-time.After(pause):
		case <-r.Terraform.Supervisor.Context().Done():
			return seen, proc.ErrInterrupted
		}
	}
}

func (r *run) checkRefreshed(base *tfstate.State, seen refreshResult, samples samples) error {
	if err := r.checkAccount(base, seen, samples); err != nil {
		return err
	}
	return merge(r.decideCutOff(seen.state), r.checkVolatile())
}

// unsure returns the addresses whose objects may not be as the state has them.
func (r *run) unsure() []string {
	return r.changes.where(func(c change) bool {
		exists := c.Deposed != "" || r.Stored.Find(c.Address) != nil
		switch {
		case c.Updating && !c.made() && r.hasWriteOnly(c.Address): // a refresh could store the value
			return false
		case c.status == finished: // Helm hides that it could not record the end of an operation
			return len(c.deposing) > 0 || exists && addr.Type(c.Address) == helmRelease
		default:
			return exists && (c.status != waiting || slices.Contains(r.Restored, c.Address))
		}
	})
}

// refreshWithSamples also returns those of the objects that confirm the account which it got to.
func (r *run) refreshWithSamples(base *tfstate.State) (refreshResult, samples, error) {
	wanted := r.unsure()
	for _, a := range slices.Concat(attributesOf(base, r.credentialReads().Data), r.accountAttributes(base)) {
		wanted = append(wanted, a.source.Address())
	}
	// A delete comes before what its resource depends on is made, so a refresh may not get to it.
	needed := slices.DeleteFunc(slices.Clone(wanted), func(address string) bool {
		steps := r.Reported.Steps(address)
		return steps.Deleting && !steps.Creating || (steps.Created || steps.Updated) && addr.Type(address) != helmRelease
	})
	var unreachable []string
	for sampling := 1; ; sampling++ {
		chosen := r.chooseSamples(unreachable)
		seen, err := r.refreshOnce(slices.Concat(wanted, chosen.addresses()), r.otherTargets(chosen))
		if err != nil {
			return seen, nil, err
		}
		switch reached := chosen.without(seen.unread); {
		case slices.ContainsFunc(needed, seen.missed), len(reached) < len(chosen) && sampling == maxSamplings:
			return seen, nil, refreshFailed(seen.failure)
		case len(reached) == len(chosen):
			return seen, reached, nil
		}
		unreachable = append(unreachable, seen.unread...)
	}
}

// otherTargets are what a refresh must target though it need not read them.
func (r *run) otherTargets(chosen samples) []string {
	// With no target at all, Terraform would refresh everything.
	targets := []string{tfcli.NoResource}
	for _, c := range r.Changes {
		// Terraform refuses a targeted plan that leaves out either end of a pending move.
		if c.MovedFrom != "" && r.Stored.Find(c.MovedFrom) != nil {
			targets = append(targets, c.MovedFrom, c.Address)
		}
	}
	// A provider that reads its token from a file does so only if it is needed for a target.
	for p, address := range r.providersAtWork() {
		if len(chosen[p]) == 0 && len(r.inputs.Config.ProviderReads(credentials.Named, p).Files) > 0 {
			targets = append(targets, address)
		}
	}
	return targets
}

// refreshOnce makes one refresh-only plan. It is to read wanted, and has the other targets too.
func (r *run) refreshOnce(wanted, others []string) (seen refreshResult, err error) {
	targets := words.Distinct(slices.Concat(wanted, others))
	flags := r.Command.Flags.OfAnyOperation().With("refresh-only", "true").With("target", targets...)
	path, read, err := r.plan("refresh.tfplan", flags)
	if failure, failed := errors.AsType[tfcli.Failure](err); failed {
		seen.unread, seen.failure = slices.DeleteFunc(wanted, func(address string) bool { return read[address] }), err
		for _, d := range failure.Errors {
			// An error of a provider or of an object may be what tells that the credentials are wrong.
			ofServer := len(seen.unread) > 0 && d.Address != "" && !addr.Data(d.Address)
			if ofServer || r.Rules.Classify(d).Rule != rules.Unknown {
				return seen, refreshFailed(err)
			}
		}
	} else if err != nil {
		return seen, err
	}
	var unreadable error
	if _, seen.plan, seen.state, unreadable = openPlan(path); unreadable != nil {
		return seen, refreshFailed(cmp.Or(err, unreadable))
	}
	if r.Stored != nil && seen.state.Serial != r.Stored.Serial {
		return seen, r.stop(nil, "another run has written the state since this one failed")
	}
	return seen, nil
}

func refreshFailed(err error) error { return fmt.Errorf("cannot refresh what the apply left: %w", err) }

// plan makes a plan in the scratch directory. It also returns the addresses that the plan read.
func (r *run) plan(name string, flags config.Flags) (path string, read map[string]bool, err error) {
	if path, err = r.Scratch.File(name, nil); err != nil {
		return "", nil, err
	}
	call, err := r.inputs.PlanCall(r.Scratch, flags, path)
	if err == nil {
		read, err = r.Terraform.Plan(call)
	}
	return path, read, err
}

func openPlan(path string) (file *planfile.File, plan *planfile.Plan, from *tfstate.State, err error) {
	if file, err = planfile.Open(path); err == nil {
		from, err = file.State()
	}
	if err == nil {
		plan, err = file.Plan()
	}
	return file, plan, from, err
}

// takeRefresh gives base what a refresh showed of the changes that were cut off, and nothing else that it read.
func (r *run) takeRefresh(base, seen *tfstate.State) {
	unsure := r.unsure()
	for _, c := range r.changes {
		object, found := base.Find(c.Address), seen.Find(c.Address)
		switch {
		case c.status == finished || c.Deposed != "" || object == nil || !slices.Contains(unsure, c.Address):
		case found == nil:
			base.Remove(object)
		case c.status == kept:
			object.TakeValues(found)
			object.SetTainted(false)
		case c.status == landed:
			// The failed update has stored which of its values are sensitive.
			object.TakeValues(r.Unrepaired.Find(c.Address))
			object.SetAttribute("", found.Attribute("").Raw)
			object.TakeIdentity(found)
		case r.updatedButForIdentity(c), c.Action == tfplan.Create && c.status == cutOff:
			object.TakeValues(found)
		case c.Action == tfplan.Update:
			object.TakeIdentity(found) // without one, the update would fail
		}
	}
	// A deposed object that is gone needs no delete.
	was, is := deposedKeys(r.Stored), deposedKeys(seen)
	for _, o := range base.Objects() {
		if key := o.Deposed(); slices.Contains(was[o.Address()], key) && !slices.Contains(is[o.Address()], key) {
			base.Remove(o)
		}
	}
}
