package state

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"tfmend/internal/tfstate"
)

// Pushed is what `terraform state push` found in the backend just before it wrote.
type Pushed struct {
	// Over is the serial of that state. Known is false if Terraform did not say.
	Over  uint64
	Known bool
}

// ErrUnconfirmed is returned for a push that succeeded over a state which is not known.
var ErrUnconfirmed = errors.New("it was pushed, but this Terraform does not say which state that replaced; " +
	"check that no destroy ran at that moment")

// push writes through Terraform. It waits for the lock first and reads the state
// again, so that a run which it waited for is noticed before anything is written.
func (s *Store) push(old *Snapshot, data []byte) error {
	for deadline := time.Now().Add(s.LockTimeout); ; {
		// Only a held lock matters here. The push will report any other error.
		if err := s.Terraform.AwaitLock(max(time.Until(deadline), 0)); errors.As(err, new(Held)) {
			return notWritten{err}
		}
		now, err := s.read()
		if err != nil {
			return notWritten{err}
		}
		if now.State == nil || now.Lineage != old.Lineage || now.Serial != old.Serial {
			return notWritten{errWrittenSince}
		}
		switch err = s.Replace(old, data, s.Terraform.Push); {
		case errors.Is(err, ErrUnconfirmed):
			return nil // the read above is all the check that such a Terraform allows
		case !errors.As(err, new(Held)):
			return err
		case time.Now().After(deadline):
			return notWritten{err}
		}
	}
}

// Replace has push store data, whose serial must be the one after old's. It fails if someone else has written since
// old was read, and leaves their write in place.
//
// Terraform refuses a serial that is no longer new, but it checks nothing if the stored state is empty. So a push
// that follows a destroy brings everything back, and no option prevents that. The serial that it replaced gives
// it away, and since only an empty state can be replaced in this way, what to put back is known.
func (s *Store) Replace(old *Snapshot, data []byte, push func([]byte) (Pushed, error)) error {
	pushed, failed := push(data)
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
	now, err := s.read()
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
		err = pushEmptied(now, now.Serial+1, push)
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

func pushEmptied(now *Snapshot, serial uint64, push func([]byte) (Pushed, error)) error {
	emptied, err := sjson.SetBytes(now.Bytes(), "serial", serial)
	for key, none := range map[string]string{"resources": "[]", "outputs": "{}", "check_results": "null"} {
		if err == nil {
			emptied, err = sjson.SetRawBytes(emptied, key, []byte(none))
		}
	}
	if err == nil {
		_, err = push(emptied)
	}
	return err
}

func empty(s *Snapshot) bool {
	return s.State == nil || len(s.Objects())+len(s.DataSources())+len(Outputs(s.State)) == 0
}

// Outputs returns the JSON of a state's outputs, by name. s may be nil.
func Outputs(s *tfstate.State) map[string]gjson.Result {
	if s == nil {
		return nil
	}
	return gjson.GetBytes(s.Bytes(), "outputs").Map()
}
