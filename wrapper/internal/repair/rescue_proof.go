package repair

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"tfmend/internal/words"
	"tfmend/rules"
	"tfmend/wrapper/internal/state"
)

// ErrUnproven marks a refusal that better credentials would not change:
// the lock may be another run's, or the backend may hold another run's write.
var ErrUnproven = errors.New("nothing proves that it is safe")

// unproven is an error of the kind [ErrUnproven].
type unproven struct{ error }

func (unproven) Is(target error) bool { return target == ErrUnproven }

func refuse(format string, args ...any) error { return unproven{fmt.Errorf(format, args...)} }

// checkLock fails unless a lock that is held now is provably the run's.
func (r *Record) checkLock(lock state.Lock) error {
	operation := cmp.Or(
		map[string]string{"plan": "OperationTypePlan", "refresh": "OperationTypeRefresh"}[r.Command],
		"OperationTypeApply")
	if r.Locked && (r.LockID == "" || r.LockID == lock.ID) && lock.TakenBy(r.Who, operation, r.Started, r.HeldAt) {
		return nil
	}
	return refuse("the state lock, taken by %s at %s, is not provably this run's", lock.Who,
		lock.Created.Format(time.RFC3339))
}

// checkStored fails unless the backend's state is the run's last write, so that file can replace it with nothing
// lost. locked is set if the run still holds the lock. Even then someone may have written with -lock=false,
// which is what Terraform suggests to whoever meets the lock.
//
// That the file's serial is the higher proves nothing, because Terraform raises it at each failed save.
func (r *Record) checkStored(stored, file *rules.State, locked bool) error {
	switch {
	case absent(stored) && r.Lineage == "":
		return nil
	case absent(stored):
		return refuse("the backend no longer has the state that this run started from")
	case stored.Lineage != file.Lineage:
		return refuse("the backend's state is of another lineage (%q, and the file's is %q)", stored.Lineage,
			file.Lineage)
	case file.Serial < r.Start:
		return refuse("the file is older than the state that this run started from")
	case stored.Lineage == r.Lineage && stored.Serial == r.Start:
		return nil
	case stored.Serial >= file.Serial || stored.Serial != r.Written && !locked:
		return refuse("the backend has moved on to serial %d, which is not provably this run's last write",
			stored.Serial)
	case stored.Serial == r.Written && locked:
		return nil
	}
	// The run still holds the lock, or the serial is that of its last write, but not both.
	// So the content must agree as well.
	if foreign := r.foreign(stored, file); len(foreign) > 0 {
		return refuse("the backend has moved on: it has a change to %s that is not this run's", words.List(foreign))
	}
	return nil
}

// absent reports whether there is no state. Terraform pulls that as one without a lineage.
func absent(s *rules.State) bool { return s == nil || s.Lineage == "" && len(s.Objects()) == 0 }

// foreign lists the addresses at which stored differs from file in a way that the run cannot have caused.
func (r *Record) foreign(stored, file *rules.State) (addresses []string) {
	theirs, ours := byAddress(stored), byAddress(file)
	for _, d := range differences(stored, file) {
		// An object that the run only refreshed has either the file's values or those from before.
		if r.Refreshed[d.Address] == values(theirs[d.Address]) {
			continue
		}
		earlier, changed := r.Changed[d.Address]
		known := slices.Concat(earlier, ids(ours[d.Address]))
		isNew := func(id string) bool { return !slices.Contains(known, id) }
		removed := !d.InBackend && slices.Contains(r.Updated, d.Address)
		if !changed || removed || slices.ContainsFunc(ids(theirs[d.Address]), isNew) {
			addresses = append(addresses, d.Address)
		}
	}
	return addresses
}

// A Difference is an address at which errored.tfstate is unlike the backend's state.
type Difference struct {
	Address string
	// InBackend and InFile say which of them has an object there.
	InBackend, InFile bool
}

// differences compares the managed objects of two states.
func differences(stored, file *rules.State) (found []Difference) {
	theirs, ours := byAddress(stored), byAddress(file)
	same := func(a, b *rules.Object) bool {
		return a.Deposed() == b.Deposed() && a.Tainted() == b.Tainted() && a.SameValues(b)
	}
	for _, address := range words.Distinct(slices.AppendSeq(slices.Collect(maps.Keys(theirs)), maps.Keys(ours))) {
		if !slices.EqualFunc(theirs[address], ours[address], same) {
			found = append(found, Difference{address, len(theirs[address]) > 0, len(ours[address]) > 0})
		}
	}
	return found
}

// byAddress groups each current object with those that were deposed from its address.
func byAddress(s *rules.State) map[string][]*rules.Object {
	grouped := map[string][]*rules.Object{}
	for _, o := range s.Objects() {
		grouped[o.Address()] = append(grouped[o.Address()], o)
	}
	return grouped
}

// ids returns fingerprints, as an id may be a secret.
func ids(objects []*rules.Object) (fingerprints []string) {
	for _, o := range objects {
		fingerprints = append(fingerprints, state.Fingerprint([]byte(o.ID())))
	}
	return fingerprints
}

// values returns a fingerprint of what [differences] compares.
func values(objects []*rules.Object) string {
	var text []byte
	for _, o := range objects {
		text = fmt.Appendln(text, o.Deposed(), o.Tainted(), o.Attribute("").Get("@ugly").Raw)
	}
	return state.Fingerprint(text)
}
