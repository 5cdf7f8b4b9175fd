package recovery

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"tfmend/internal/addr"
	"tfmend/internal/words"
	"tfmend/rules"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/recovery/remainder"
)

// witnesses are existing objects, by provider configuration. If renewed
// credentials find them as they were, they are for the same account or cluster.
type witnesses map[addr.Provider][]*rules.Object

// maxWitnesses, for each provider, allows for two that someone has deleted, and keeps the look short.
const maxWitnesses = 3

// providersAtWork returns the provider configurations that have work left on a server, each with one such address.
func (s standing) providersAtWork() map[addr.Provider]string {
	providers := map[addr.Provider]string{}
	for _, address := range s.ledger.Outstanding() {
		p, found := s.config.ProviderOf(address)
		if o := s.stored.Find(address); !found && o != nil {
			p, _, found = addr.ParseProvider(o.Provider())
		}
		if found && !rules.WorksLocally(p.Type) {
			providers[p] = address
		}
	}
	return providers
}

// chooseWitnesses picks the best witnesses for each provider with work left, apart from
// those that a look has not been able to reach.
func chooseWitnesses(s standing, unreachable ...string) witnesses {
	// A lower rank is a better witness.
	const marked, unmarked, doomed, unfit = 0, 2, 4, 9
	changing := map[string]remainder.Item{}
	for _, item := range s.ledger {
		changing[item.Address] = item
	}
	rank := func(o *rules.Object) (rank int) {
		item, listed := changing[o.Address()]
		if len(o.Marks()) == 0 {
			rank = unmarked // a name is the same on every cluster
		}
		switch {
		case o.Deposed() != "" || o.Tainted() || slices.Contains(s.doubted, o.Address()),
			slices.Contains(unreachable, o.Address()):
			return unfit
		case !listed:
			return rank + marked
		case item.Status == remainder.Finished || item.Status == remainder.Waiting && item.Action == rules.Update:
			return rank + 1
		case item.Status == remainder.Waiting:
			return rank + doomed
		default:
			return unfit
		}
	}
	type candidate struct {
		*rules.Object
		rank int
	}
	candidates, atWork := map[addr.Provider][]candidate{}, s.providersAtWork()
	moved := map[string]bool{}
	for _, c := range s.approved {
		moved[c.MovedFrom] = true
	}
	for _, o := range s.stored.Objects() {
		p, _, _ := addr.ParseProvider(o.Provider())
		if best := candidates[p]; atWork[p] == "" || moved[o.Address()] ||
			len(best) == maxWitnesses && best[maxWitnesses-1].rank == marked {
			continue
		}
		if c := (candidate{o, rank(o)}); c.rank != unfit {
			best := append(candidates[p], c)
			slices.SortStableFunc(best, func(a, b candidate) int { return cmp.Compare(a.rank, b.rank) })
			candidates[p] = best[:min(len(best), maxWitnesses)]
		}
	}
	w := witnesses{}
	for p, best := range candidates {
		for _, c := range best {
			w[p] = append(w[p], c.Object)
		}
	}
	return w
}

func (w witnesses) addresses() (addresses []string) {
	for objects := range maps.Values(w) {
		for _, o := range objects {
			addresses = append(addresses, o.Address())
		}
	}
	return addresses
}

// without leaves some witnesses out, and with them any provider that has no others.
func (w witnesses) without(addresses []string) witnesses {
	rest := witnesses{}
	for p, objects := range w {
		for _, o := range objects {
			if !slices.Contains(addresses, o.Address()) {
				rest[p] = append(rest[p], o)
			}
		}
	}
	return rest
}

// lacking names the providers with work left of which the look found no object.
func (w witnesses) lacking(s standing, seen sighting) (providers []string) {
	unsure := slices.DeleteFunc(s.ledger.Unsure(s.stored.State), func(address string) bool {
		return seen.state.Find(address) == nil || seen.missed(address)
	})
	for p := range s.providersAtWork() {
		ofProvider := func(address string) bool { own, _ := s.config.ProviderOf(address); return own == p }
		if len(w[p]) == 0 && !slices.ContainsFunc(unsure, ofProvider) {
			providers = append(providers, p.String())
		}
	}
	return words.Distinct(providers)
}

// check fails if what the look saw is not the place that the failed apply worked in.
func (w witnesses) check(s standing, seen *rules.State) error {
	for _, objects := range w {
		var names []string
		found := false
		for _, o := range objects {
			now := seen.Find(o.Address())
			if now != nil && otherMarks(o, now) {
				return elsewhere("%s is another object than before", o.Address())
			}
			names, found = append(names, o.Address()), found || now != nil
		}
		if !found {
			return elsewhere("%s cannot be found", words.List(names))
		}
	}
	for _, address := range s.ledger.Unsure(s.stored.State) {
		switch was, now := s.stored.Find(address), seen.Find(address); {
		case was == nil || now == nil || !otherMarks(was, now):
		case s.attempt.Progress.Steps(address).Deleted > 0 && s.attempt.Progress.Steps(address).Creating:
			return fmt.Errorf("%s: the old object is gone, and this run made the new one without recording it; "+
				"plan again and review", address)
		default:
			return elsewhere("%s is another object than before", address)
		}
	}
	return nil
}

func otherMarks(was, now *rules.Object) bool {
	marks := now.Marks()
	for name, old := range was.Marks() {
		if marks[name] != "" && marks[name] != old {
			return true
		}
	}
	return false
}

func elsewhere(format string, args ...any) error {
	return fmt.Errorf("the credentials may now be for somewhere else, "+
		"such as another account or cluster, so nothing more was applied: "+format, args...)
}

// checkSamePlace fails if renewed credentials are for another account or cluster. It runs
// before an apply is repeated whole. With no plan to choose witnesses by, it refreshes
// everything, and never applies that. What else goes wrong, the apply will report.
func (r resumer) checkSamePlace() error {
	snap, err := r.mend.keeper.Read()
	if err != nil || len(snap.Objects()) == 0 {
		return nil
	}
	path, err := r.scratch.File("look.tfplan", nil)
	if err != nil {
		return err
	}
	flags := slices.Concat(r.replanFlags().Without("destroy").With("refresh-only", "true"), r.tf.Variables)
	if _, err := r.tf.Plan(r.tf.PlanCall(flags, path)); errors.Is(err, proc.ErrInterrupted) {
		return err
	}
	if file, err := planfile.Open(path); err == nil {
		if seen, err := file.State(); err == nil {
			return sameObjects(snap.State, seen)
		}
	}
	return nil
}

// sameObjects fails if a refresh has found none of some provider's objects as they were.
// Where a provider has objects with marks, only those count.
func sameObjects(stored, seen *rules.State) error {
	type tally struct{ marked, found bool }
	providers := map[string]tally{}
	for _, o := range stored.Objects() {
		p, _, _ := addr.ParseProvider(o.Provider())
		t, marked := providers[p.String()], len(o.Marks()) > 0
		if rules.WorksLocally(p.Type) || o.Deposed() != "" || t.marked && (t.found || !marked) {
			continue
		}
		now := seen.SameObject(o)
		providers[p.String()] = tally{marked, now != nil && !otherMarks(o, now) || t.found && !marked}
	}
	for _, name := range slices.Sorted(maps.Keys(providers)) {
		if !providers[name].found {
			return elsewhere("%s finds none of its objects", name)
		}
	}
	return nil
}
