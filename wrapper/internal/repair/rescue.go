package repair

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"

	"github.com/tidwall/sjson"

	"tfmend/rules"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/workdir"
)

// Survey is what a rescue finds, and so what it would do.
type Survey struct {
	// Differences are those between errored.tfstate and the backend's state.
	Differences []Difference
	// Push is set if the file is to replace that state. Redundant is set if the two are the same.
	Push, Redundant bool
	// Lock is the run's own lock, or nil if the state is not locked.
	Lock *state.Lock

	stored *state.Snapshot
	file   *rules.State
}

// Rescued is what a rescue did.
type Rescued struct {
	Pushed bool
	// Backup is the path of the state that the push replaced, or "" if there was none.
	Backup string
	// Removed is set if errored.tfstate was removed without a push, since the backend had all of it.
	Removed bool
	// Released is the id of the lock that was released, or "".
	Released string
}

// Survey looks at what a run left, and writes nothing. r is nil if there is no record of the run.
// An error means that a rescue would change nothing. The differences may be known even then.
func (k *Keeper) Survey(r *Record) (Survey, error) {
	return rescuer{viaTerraform{k}, k.tf.Dir}.survey(r)
}

// Rescue saves the state that a run left and releases its lock, as far as its record proves that to be safe.
// It updates the record with what is still left.
func (k *Keeper) Rescue(r *Record) (Rescued, error) {
	if k.unwritable != nil {
		return Rescued{}, k.unwritable
	}
	return rescuer{viaTerraform{k}, k.tf.Dir}.rescue(r)
}

type rescuer struct {
	backend
	dir workdir.Dir
}

func (x rescuer) survey(r *Record) (s Survey, err error) {
	data, modified, err := readErrored(x.dir)
	if err != nil {
		return s, err
	}
	if r.OnlyLocked() {
		data = nil
	}
	if r != nil && r.Unsaved && !r.recalled && (data == nil || r.Unwritten) {
		// The lock is all that keeps the next apply from making everything again.
		return s, fmt.Errorf("there is no %s of this run's to push", workdir.ErroredFile)
	}
	if x.abandoned() {
		return s, proc.ErrInterrupted
	}
	// The lock is asked for first. If it is the run's, the state that is read next was read under it.
	var notOurs error
	if r != nil {
		if s.Lock, notOurs = x.ownLock(r); notOurs != nil && !errors.Is(notOurs, ErrUnproven) {
			return s, notOurs
		}
	}
	if data == nil {
		return s, notOurs
	}
	if s.file, err = state.Parse(data); err != nil || s.file == nil {
		return s, refuse("cannot read %s: %w", workdir.ErroredFile, cmp.Or(err, errors.New("it is empty")))
	}
	if x.abandoned() {
		return s, proc.ErrInterrupted
	}
	if s.stored, err = x.Read(); err != nil {
		return s, fmt.Errorf("cannot read %w", err)
	}
	s.Differences = differences(s.stored.State, s.file)
	switch {
	case notOurs != nil:
		return s, notOurs
	case !absent(s.stored.State) && state.SameContent(s.stored.State, s.file):
		s.Redundant = true
		return s, nil
	case r == nil || !r.wrote(data, modified):
		return s, refuse("there is no record that a run in this directory wrote this file for this state")
	}
	err = r.checkStored(s.stored.State, s.file, s.Lock != nil)
	s.Push = err == nil
	return s, err
}

// ownLock returns the run's lock, or nil if the state is not locked. Any other lock is an error.
func (x rescuer) ownLock(r *Record) (*state.Lock, error) {
	lock, err := x.holder()
	if err == nil && lock != nil {
		err = r.checkLock(*lock)
	}
	if err != nil {
		return nil, err
	}
	return lock, nil
}

// rescue pushes before it unlocks, if it can. In the other order a waiting apply may
// take the lock, and start from a state that lacks the run's work.
func (x rescuer) rescue(r *Record) (done Rescued, err error) {
	s, err := x.survey(r)
	if err != nil {
		return done, err
	}
	if r == nil {
		r = &Record{recalled: true} // all that can be left to do is to remove a redundant file
	}
	defer r.store()
	if r.Locked = s.Lock != nil; !r.Locked && s.file == nil && !r.recalled {
		return done, errors.New("this run had lost the state lock, so someone else may have written since")
	}
	if s.Push {
		if done, err = x.save(r, s); err != nil {
			return done, fmt.Errorf("cannot save %s: %w", workdir.ErroredFile, err)
		}
	}
	if s.file != nil {
		// Left in place, the file would invite a second push. If it stays, the next run warns of it.
		done.Removed = os.Remove(x.dir.Path(workdir.ErroredFile)) == nil && s.Redundant
		r.Unsaved, r.Unwritten = false, false
	}
	if r.Locked {
		done.Released, err = x.release(r, s.Lock)
	}
	return done, err
}

// save backs up the backend's state, and replaces it with the file.
func (x rescuer) save(r *Record, s Survey) (done Rescued, err error) {
	data, err := successor(s.stored.State, s.file)
	if err != nil {
		return done, err
	}
	if !absent(s.stored.State) {
		if done.Backup, err = x.backUp(s.stored, data); err != nil {
			return done, fmt.Errorf("cannot back up the state: %w", err)
		}
	}
	if x.abandoned() {
		return done, proc.ErrInterrupted
	}
	if s.Lock == nil {
		err = x.push(data)
	} else if err = x.pushPastLock(data); errors.Is(err, errNeedsLockID) {
		// What was read under the lock is the run's last write. Its serial is recorded now,
		// because once the lock is released, nothing else could prove that to a later rescue.
		if !absent(s.stored.State) {
			r.Written = s.stored.Serial
			r.store()
		}
		if done.Released, err = x.release(r, s.Lock); err == nil {
			err = x.push(data)
		}
	}
	done.Pushed = err == nil
	return done, err
}

func (x rescuer) release(r *Record, lock *state.Lock) (id string, err error) {
	if x.abandoned() {
		return "", proc.ErrInterrupted
	}
	// The unlock may land even if it fails or tfmend is killed, and a run that was waiting may then pass for this one.
	r.LockID = lock.ID
	r.store()
	if err := x.unlock(lock.ID); err != nil {
		return "", fmt.Errorf("cannot release this run's lock: %w", err)
	}
	r.Locked = false
	return lock.ID, nil
}

// successor is the file with the serial that follows the stored one. Terraform then refuses to
// push it if anyone has written since stored was read.
func successor(stored, file *rules.State) ([]byte, error) {
	serial := uint64(1)
	if stored != nil {
		serial = stored.Serial + 1
	}
	data, err := sjson.SetBytes(file.Bytes(), "serial", serial)
	if err != nil || file.Lineage != "" {
		return data, err
	}
	// A first state that never reached the backend has no lineage, and Terraform pushes such a one over any other.
	var id [16]byte
	_, _ = rand.Read(id[:]) // it never fails
	return sjson.SetBytes(data, "lineage", fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:]))
}
