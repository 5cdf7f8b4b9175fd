package recovery

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"tfmend/internal/addr"
	"tfmend/internal/words"
	"tfmend/rules"
	"tfmend/wrapper/internal/cmdline"
	"tfmend/wrapper/internal/credentials"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/recovery/remainder"
	"tfmend/wrapper/internal/tfcli"
)

// sighting is the result of a look: a refresh-only plan that is never applied.
type sighting struct {
	plan  *planfile.Plan
	state *rules.State
	// unread are the targets that the plan did not get to, and failure is its error then.
	// Half-way through an apply, a local or a data source may fail for want of what is not made yet.
	unread  []string
	failure error
}

func (s sighting) missed(address string) bool { return slices.Contains(s.unread, address) }

const (
	// readyWithin is the longest that a kept object is waited for, about as long as providers wait for a create.
	readyWithin = 30 * time.Minute
	// The pause between two looks doubles from the first of these to the second.
	firstPause, longestPause = time.Second, 30 * time.Second
)

// look reads the credentials behind the providers, the objects in flight, and the
// witnesses that show whether those credentials are for the same place. base is
// the state that the remainder will start from.
func (r resumer) look(s standing, base *rules.State) (sighting, error) {
	for pause, began := firstPause, time.Now(); ; pause = min(2*pause, longestPause) {
		seen, witnesses, err := r.lookWithWitnesses(s, base)
		if err != nil {
			return seen, err
		}
		if err := errors.Join(witnesses.check(s, seen.state), s.checkPlaceData(base, seen.state)); err != nil {
			return seen, afterLook{err}
		}
		waiting := slices.DeleteFunc(s.ledger.With(remainder.Kept), func(address string) bool {
			object, ready := seen.state.Find(address), rules.TypeOf(addr.Type(address)).Ready
			return object == nil || ready == nil || ready(object.Attribute("").Raw)
		})
		switch limit := waitLimit(base, waiting); {
		case len(waiting) == 0:
			if unasked := witnesses.lacking(s, seen); len(unasked) > 0 {
				r.report.Announce("%s", words.About(unasked,
					"it has no object that could show whether the credentials work, and for the same place; going on"))
			}
			return seen, nil
		case time.Since(began) > limit:
			return seen, afterLook{fmt.Errorf("it is not ready after %s. %w", limit, leftTainted(r.tf.Dir, waiting))}
		case pause == firstPause:
			r.report.Announce("%s", words.About(waiting,
				"created, but not ready yet; waiting for up to "+limit.String()))
		}
		select {
		case <-time.After(pause):
		case <-r.tf.Supervisor.Context().Done():
			return seen, proc.ErrInterrupted
		}
	}
}

// maxChoices is how often witnesses are chosen, if a look cannot get to those of a provider.
const maxChoices = 3

// lookWithWitnesses looks, and returns the witnesses that it got to.
func (r resumer) lookWithWitnesses(s standing, base *rules.State) (sighting, witnesses, error) {
	unsure, data := s.ledger.Unsure(s.stored.State), s.dataToRead(base)
	needed := slices.Concat(data, slices.DeleteFunc(slices.Clone(unsure), s.onlyDeleting))
	var unreachable []string
	for choice := 1; ; choice++ {
		chosen := chooseWitnesses(s, unreachable...)
		seen, err := r.lookOnce(s, slices.Concat(unsure, data, chosen.addresses()), s.otherTargets(chosen))
		if err != nil {
			return seen, nil, err
		}
		switch reached := chosen.without(seen.unread); {
		case slices.ContainsFunc(needed, seen.missed), len(reached) < len(chosen) && choice == maxChoices:
			return seen, nil, lookFailed(seen.failure)
		case len(reached) == len(chosen):
			return seen, reached, nil
		}
		unreachable = append(unreachable, seen.unread...)
	}
}

// onlyDeleting reports whether the attempt began to delete an object, and nothing more. A delete
// comes before what its resource depends on is made, and it can be sent again without a look.
func (s standing) onlyDeleting(address string) bool {
	steps := s.attempt.Progress.Steps(address)
	return steps.Deleting && !steps.Creating && !steps.Updating
}

// waitLimit is how long to wait for objects to be ready: as long as their creates would have.
func waitLimit(s *rules.State, addresses []string) time.Duration {
	limit := readyWithin
	for _, address := range addresses {
		if own, err := time.ParseDuration(s.Find(address).Attribute("timeouts.create").Str); err == nil {
			limit = min(limit, own)
		}
	}
	return limit
}

// otherTargets are what a look must target though it need not read them.
func (s standing) otherTargets(w witnesses) []string {
	// With no target at all, Terraform would refresh everything.
	targets := []string{tfcli.NoResource}
	for _, c := range s.approved {
		// Terraform refuses a targeted plan that leaves out either end of a pending move.
		if c.MovedFrom != "" && s.stored.Find(c.MovedFrom) != nil {
			targets = append(targets, c.MovedFrom, c.Address)
		}
	}
	// A provider that reads its token from a file does so only if it is needed for a target.
	for p, address := range s.providersAtWork() {
		if len(w[p]) == 0 && len(s.config.ProviderReads(credentials.Named, p).Files) > 0 {
			targets = append(targets, address)
		}
	}
	return targets
}

// lookOnce makes one refresh-only plan. It is to read wanted, and has the other targets too.
func (r resumer) lookOnce(s standing, wanted, others []string) (seen sighting, err error) {
	targets := words.Distinct(slices.Concat(wanted, others))
	flags := r.command.Flags.OfAnyOperation().With("refresh-only", "true").With("target", targets...)
	path, read, err := r.plan(s, "look.tfplan", flags)
	if failure, failed := errors.AsType[tfcli.Failure](err); failed {
		seen.unread, seen.failure = slices.DeleteFunc(wanted, func(address string) bool { return read[address] }), err
		for _, d := range failure.Errors {
			// An error of a provider or of an object may be what tells that the credentials are wrong.
			ofServer := len(seen.unread) > 0 && d.Address != "" && !addr.Data(d.Address)
			if ofServer || r.rules.Judge(d).Rule != rules.Unknown {
				return seen, lookFailed(err)
			}
		}
	} else if err != nil {
		return seen, err
	}
	file, unread := planfile.Open(path)
	if unread == nil {
		seen.state, unread = file.State()
	}
	if unread == nil {
		seen.plan, unread = file.Plan()
	}
	if unread != nil {
		return seen, lookFailed(cmp.Or(err, unread))
	}
	if s.stored.State != nil && seen.state.Serial != s.stored.Serial {
		return seen, errors.New("another run has written the state since this one failed; plan again and review")
	}
	return seen, nil
}

func lookFailed(err error) error {
	return fmt.Errorf("looking at what the apply left failed, so nothing more was applied: %w", err)
}

// plan makes a plan in the scratch directory, on the approved variables and the
// renewed ones. It also returns the addresses that the plan read.
func (r resumer) plan(s standing, name string, flags cmdline.Flags) (path string, read map[string]bool, err error) {
	if path, err = r.scratch.File(name, nil); err != nil {
		return "", nil, err
	}
	call, err := s.variables.PlanCall(r.scratch, flags, path)
	if err != nil {
		return "", nil, err
	}
	read, err = r.tf.Plan(call)
	return path, read, err
}

// takeLook gives base the objects in flight and the renewed credentials, and nothing else of what the look read.
func (s standing) takeLook(base *rules.State, seen sighting) error {
	if err := s.ledger.TakeLook(base, s.stored.State, seen.state); err != nil {
		return err
	}
	for _, update := range s.stored.Cut {
		update.Complete(base)
	}
	return s.checkOneValue(s.renewData(base, seen.state), nil)
}
