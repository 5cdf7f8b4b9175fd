package state

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/tidwall/sjson"
)

// Terraform runs Terraform's own state commands. One that does not get the state's lock fails with [ErrLockHeld].
type Terraform interface {
	Pull() ([]byte, error)
	// Push does not wait for the lock. If lock is false it takes none, as the caller holds it.
	Push(state []byte, lock bool) (Pushed, error)
	// AwaitLock takes the lock and lets go at once. That lock's operation is [ProbeOperation].
	AwaitLock(timeout time.Duration) error
	// ForceUnlock releases a lock, whoever holds it.
	ForceUnlock(id string) error
}

// ProbeOperation is the operation of the lock that tfmend asks for to learn who holds the state.
const ProbeOperation = "untaint"

// Pushed is what `terraform state push` found in the backend just before it wrote.
type Pushed struct {
	// Over is the serial of that state. Known is false if Terraform did not say.
	Over  uint64
	Known bool
}

// ErrUnconfirmed is returned for a push that succeeded over a state which is not known.
var ErrUnconfirmed = errors.New("it was pushed, but this Terraform does not say which state that replaced; " +
	"check that no destroy ran at that moment")

func pull(tf Terraform) (*Snapshot, error) {
	data, err := tf.Pull()
	if err != nil {
		return nil, err
	}
	content, err := Parse(data)
	return &Snapshot{State: content, stored: data}, err
}

// pushWhenFree writes through Terraform. It waits for the lock first and reads the state
// again, so that a run which it waited for is noticed before anything is written.
func pushWhenFree(tf Terraform, old *Snapshot, data []byte, timeout time.Duration) error {
	for deadline := time.Now().Add(timeout); ; {
		// Only a held lock matters here. The push will report any other error.
		if err := tf.AwaitLock(max(time.Until(deadline), 0)); errors.Is(err, ErrLockHeld) {
			return notWritten{err}
		}
		now, err := pull(tf)
		if err != nil {
			return notWritten{err}
		}
		if now.State == nil || now.Lineage != old.Lineage || now.Serial != old.Serial {
			return notWritten{errWrittenSince}
		}
		switch err = Replace(tf, old, data, true); {
		case errors.Is(err, ErrUnconfirmed):
			return nil // the read above is all the check that such a Terraform allows
		case !errors.Is(err, ErrLockHeld):
			return err
		case time.Now().After(deadline):
			return notWritten{err}
		}
	}
}

// Replace pushes data, whose serial must be the one after old's. It takes the lock if told to. It fails if someone
// else has written since old was read, and leaves their write in place.
//
// Terraform refuses a serial that is no longer new, but it checks nothing if the stored state is empty. So a push
// that follows a destroy brings everything back, and no option prevents that. The serial that it replaced gives
// it away, and since only an empty state can be replaced in this way, what to put back is known.
func Replace(tf Terraform, old *Snapshot, data []byte, lock bool) error {
	pushed, failed := tf.Push(data, lock)
	switch {
	case empty(old): // to replace another empty state loses nothing
		return failed
	case !pushed.Known:
		return cmp.Or(failed, ErrUnconfirmed)
	case pushed.Over == old.Serial, pushed.Over < old.Serial && failed != nil:
		return failed
	case pushed.Over < old.Serial:
		return Overwrote(fmt.Sprintf("someone deleted the state or restored serial %d in the meantime, "+
			"and tfmend has written over that", pushed.Over))
	}
	// Even a push that failed may have landed.
	now, err := pull(tf)
	if err == nil && (now.State == nil || digest(now.Bytes()) != digest(data)) {
		if failed != nil {
			return failed
		}
		err = errors.New("it has been written again")
	}
	if err == nil && pushed.Over == old.Serial+1 && now.Serial == pushed.Over {
		return nil // Terraform also accepts a state that equals the stored one, and then writes nothing
	}
	if err == nil {
		err = pushEmptied(tf, now, lock)
	}
	if err != nil {
		// The cause is not wrapped, as neither a held lock nor an outage may lead to another push.
		return Overwrote("someone else emptied the state in the meantime, and tfmend cannot undo its write over that: " +
			err.Error() + "; the state may list objects that are gone, which the next plan will show")
	}
	return Overwrote("someone else emptied the state in the meantime, so tfmend has taken its write back")
}

// Overwrote is the error of a push that replaced another state than the one that was read.
type Overwrote string

func (o Overwrote) Error() string { return string(o) }

func pushEmptied(tf Terraform, now *Snapshot, lock bool) error {
	emptied, err := sjson.SetBytes(now.Bytes(), "serial", now.Serial+1)
	for key, none := range map[string]string{"resources": "[]", "outputs": "{}", "check_results": "null"} {
		if err == nil {
			emptied, err = sjson.SetRawBytes(emptied, key, []byte(none))
		}
	}
	if err == nil {
		_, err = tf.Push(emptied, lock)
	}
	return err
}

func empty(s *Snapshot) bool {
	return s.State == nil || len(s.Objects())+len(s.DataSources())+len(Outputs(s.State)) == 0
}
