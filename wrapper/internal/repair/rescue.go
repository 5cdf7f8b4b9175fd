package repair

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/tfcli"
	"tfmend/wrapper/internal/workdir"
)

// Leftover is what a run could not finish because it lost its backend.
type Leftover struct {
	// Unsaved is set if the backend lacks the run's state.
	Unsaved bool
	// Unwritten is set if that state is not in errored.tfstate either.
	Unwritten bool
	// Locked is set if the run could not release its lock.
	Locked bool
}

// Any reports whether there is something to rescue.
func (l Leftover) Any() bool { return l.Unsaved || l.Locked }

// Holder describes a run closely enough to tell its lock from anyone else's.
type Holder struct {
	// Command is the subcommand, such as "apply".
	Command string
	// Started is when the run began, and HeldAt a time at which it surely held the lock.
	Started, HeldAt time.Time
}

// Rescued is what a rescue did, and what it left.
type Rescued struct {
	Pushed bool
	// Released is the id of the lock that was released, or "".
	Released string
	Left     Leftover
}

// ErrForeignLock marks an error about a lock that may be another run's.
var ErrForeignLock = errors.New("is not provably this run's")

// Rescue finishes what a run left: it saves the state, and then releases the
// lock. In the other order, a waiting apply would take the lock and fork the state.
func (k *Keeper) Rescue(left Leftover, holder Holder) (Rescued, error) {
	done := Rescued{Left: left}
	if left.Unwritten {
		return done, fmt.Errorf("there is no %s of this run's to push", workdir.ErroredFile)
	}
	if !left.Locked {
		return done, errors.New("this run no longer holds the state lock, so someone else may have written since")
	}
	lock, err := k.OwnLock(holder)
	if err != nil {
		return done, err
	}
	if left.Unsaved {
		if err := k.pushErroredState(); err != nil {
			return done, fmt.Errorf("cannot save %s: %w", workdir.ErroredFile, err)
		}
		done.Pushed, done.Left.Unsaved = true, false
	}
	if k.tf.Supervisor.Abandoned() {
		return done, proc.ErrInterrupted
	}
	if err := k.tf.ForceUnlock(lock.ID); err != nil {
		return done, fmt.Errorf("cannot release this run's lock: %w", err)
	}
	done.Released, done.Left.Locked = lock.ID, false
	return done, nil
}

// OwnLock returns the lock on the state if it is provably the holder's. Terraform
// describes a lock only to a command that fails to get it.
func (k *Keeper) OwnLock(holder Holder) (state.Lock, error) {
	err := k.tf.AwaitLock(0)
	refused, failed := errors.AsType[tfcli.Failure](err)
	if !failed {
		return state.Lock{}, cmp.Or(err, errors.New("the state is no longer locked, so someone else may have written since"))
	}
	lock, found := state.ParseLock(refused.Stderr)
	if !found {
		return lock, fmt.Errorf("cannot tell who holds the state lock: %w", err)
	}
	// Before 1.15 the http backend describes the lock that was asked for.
	if lock.Operation == "untaint" {
		return lock, errors.New("this version of Terraform does not say who holds a lock on this backend")
	}
	operation := cmp.Or(map[string]string{"plan": "OperationTypePlan", "refresh": "OperationTypeRefresh"}[holder.Command], "OperationTypeApply")
	if !lock.TakenBy(operation, holder.Started, holder.HeldAt) {
		return lock, fmt.Errorf("the state lock %s, taken by %s at %s, %w", lock.ID, lock.Who, lock.Created, ErrForeignLock)
	}
	return lock, nil
}

func (k *Keeper) pushErroredState() error {
	path := k.tf.Dir.Path(workdir.ErroredFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	old, err := k.Read()
	if err != nil {
		return err
	}
	if k.store.Encrypted() {
		return errors.New("the state is encrypted, and a backup of it would not be")
	}
	if old.State != nil {
		if _, err := k.store.BackUp(old, data); err != nil {
			return fmt.Errorf("cannot back up the state: %w", err)
		}
	}
	if k.tf.Supervisor.Abandoned() {
		return proc.ErrInterrupted
	}
	if err := k.tf.PushUnlocked(workdir.ErroredFile); err != nil {
		return err
	}
	// Left in place, the file would invite a second push. If it stays, the next run warns of it.
	_ = os.Remove(path)
	return nil
}
