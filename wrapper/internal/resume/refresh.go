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
	"tfmend/wrapper/internal/credentials"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/tfcli"
	"tfmend/wrapper/internal/trace"
)

const (
	// readyWithin is the longest that a kept object is waited for, about as long as providers wait for a create.
	readyWithin = 30 * time.Minute
	// The pause between two refreshes doubles from the first of these to the second.
	firstPause, longestPause = time.Second, 30 * time.Second
	// maxSamplings is how often objects are chosen to confirm the account, if a refresh cannot get to them.
	maxSamplings = 3
)

// refresh reads what was cut off and takes the steps that go by it. Then it waits until the
// kept objects are ready. base, the state that the remainder will start from, takes what it has shown.
func refresh(r runner, a *attempt, base *tfstate.State) (refreshResult, error) {
	for pause, began := firstPause, time.Now(); ; pause = min(2*pause, longestPause) {
		seen, err := refreshWithSamples(r, a, base)
		if err == nil {
			err = checkRefreshed(r, a, base, seen)
		}
		if err != nil {
			return seen, err
		}
		limit := readyWithin
		unready := slices.DeleteFunc(a.changes.with(kept), func(address string) bool {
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
			takeRefresh(a, base, seen.state)
			return seen, nil
		case time.Since(began) > limit:
			return seen, stopTainted(unready, "%s left a tainted object that is not ready after "+limit.String())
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

func checkRefreshed(r runner, a *attempt, base *tfstate.State, seen refreshResult) error {
	if err := checkAccount(r, a, base, seen); err != nil {
		return err
	}
	return merge(decideCutOff(a, seen.state), checkVolatile(a))
}

// refreshWithSamples chooses other samples for as long as it gets to none of a provider's.
func refreshWithSamples(r runner, a *attempt, base *tfstate.State) (refreshResult, error) {
	wanted := a.unsure()
	for _, d := range slices.Concat(attributesOf(base, credentialReads(a.config).Data), accountAttributes(a, base)) {
		wanted = append(wanted, d.source.Address())
	}
	// A delete comes before what its resource depends on is made, so a refresh may not get to it.
	needed := slices.DeleteFunc(slices.Clone(wanted), func(address string) bool {
		steps := a.Reported.Steps(address)
		return steps.Deleting && !steps.Creating || (steps.Created || steps.Updated) && addr.Type(address) != helmRelease
	})
	var unreachable []string
	for sampling := 1; ; sampling++ {
		chosen := chooseSamples(a, unreachable)
		seen, err := refreshOnce(r, a, slices.Concat(wanted, addressesOf(chosen)), otherTargets(a, chosen))
		if err != nil {
			return seen, err
		}
		missed := func(o *tfstate.Object) bool { return seen.missed(o.Address()) }
		seen.samples = slices.DeleteFunc(slices.Clone(chosen), missed)
		lacking := len(providersOf(seen.samples)) < len(providersOf(chosen))
		switch {
		case slices.ContainsFunc(needed, seen.missed), lacking && sampling == maxSamplings:
			return seen, refreshFailed(seen.failure)
		case !lacking:
			return seen, nil
		}
		unreachable = append(unreachable, seen.unread...)
	}
}

// otherTargets are what a refresh must target though it need not read them.
func otherTargets(a *attempt, samples []*tfstate.Object) []string {
	// With no target at all, Terraform would refresh everything.
	targets := append(a.pendingMoves(), tfcli.NoResource)
	// A provider that reads its token from a file does so only if it is needed for a target.
	for p, address := range providersAtWork(a) {
		if !slices.Contains(providersOf(samples), p) && len(trace.ProviderReads(a.config, credentials.Named, p).Files) > 0 {
			targets = append(targets, address)
		}
	}
	return targets
}

// refreshOnce makes one refresh-only plan. It is to read wanted, and has the other targets too.
func refreshOnce(r runner, a *attempt, wanted, others []string) (seen refreshResult, err error) {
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
	if a.Stored != nil && seen.state.Serial != a.Stored.Serial {
		return seen, stop(nil, "another run has written the state since this one failed")
	}
	return seen, nil
}

func refreshFailed(err error) error { return fmt.Errorf("cannot refresh what the apply left: %w", err) }

// takeRefresh gives base what a refresh showed of the changes that were cut off, and nothing else that it read.
func takeRefresh(a *attempt, base, seen *tfstate.State) {
	unsure := a.unsure()
	for _, c := range a.changes {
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
			object.TakeValues(a.Unrepaired.Find(c.Address))
			object.SetAttribute("", found.Attribute("").Raw)
			object.TakeIdentity(found)
		case c.updatedButForIdentity(), c.Action == tfplan.Create && c.status == cutOff:
			object.TakeValues(found)
		case c.Action == tfplan.Update:
			object.TakeIdentity(found) // without one, the update would fail
		}
	}
	// A deposed object that is gone needs no delete.
	was, is := deposedKeys(a.Stored), deposedKeys(seen)
	for _, o := range base.Objects() {
		if key := o.Deposed(); slices.Contains(was[o.Address()], key) && !slices.Contains(is[o.Address()], key) {
			base.Remove(o)
		}
	}
}
