package repair

import (
	"errors"
	"fmt"
	"regexp"

	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/tfcli"
)

// backend is all that a rescue does to the outside, besides reading and removing errored.tfstate.
type backend interface {
	// holder returns the lock on the state, or nil if it is free.
	holder() (*state.Lock, error)
	Read() (*state.Snapshot, error)
	backUp(old *state.Snapshot, next []byte) (path string, err error)
	// pushPastLock writes without taking the lock. It returns errNeedsLockID if the backend does not allow that.
	pushPastLock(data []byte) error
	// push takes the lock without waiting, and refuses a serial that is not new.
	push(data []byte) error
	unlock(id string) error
	abandoned() bool
}

var errNeedsLockID = errors.New("the backend takes a write only with the lock's id")

// viaTerraform is the real [backend].
type viaTerraform struct{ *Keeper }

// holder tries to take the lock, because Terraform describes one only to a command that fails to get it.
func (b viaTerraform) holder() (*state.Lock, error) {
	err := b.store.Terraform.AwaitLock(0)
	if err == nil {
		return nil, nil
	}
	refused, _ := errors.AsType[tfcli.Failure](err)
	lock, described := state.ParseLock(refused.Stderr)
	switch {
	case b.LockEndsWithSession() && errors.As(err, new(state.Held)):
		return nil, refuse("another run holds the state lock")
	case described:
		return &lock, nil
	case b.Backend == "http" && errors.As(err, new(state.Held)):
		var held bool
		if lock, held, err = b.httpBackend().Holder(b.tf.Supervisor.UntilNextInterrupt()); err == nil && held {
			return &lock, nil
		} else if err == nil {
			return nil, nil
		}
	}
	return nil, fmt.Errorf("cannot tell who holds the state lock: %w", err)
}

func (k *Keeper) httpBackend() state.HTTPBackend {
	return state.HTTPBackend{Config: k.Config, Getenv: k.tf.Env.Get}
}

func (b viaTerraform) backUp(old *state.Snapshot, next []byte) (string, error) {
	return b.store.BackUp(old, next)
}

func (b viaTerraform) pushPastLock(data []byte) error {
	if b.Backend == "azurerm" {
		return errNeedsLockID
	}
	err := b.tf.PushUnlocked(data)
	if err != nil && b.Backend == "http" && refusedForLock(err) {
		return errNeedsLockID
	}
	return err
}

// refusedForLock reports whether an http backend turned a write away because of its lock. GitLab answers 409.
// After any other refusal the next push would fail too, and the lock is better kept.
func refusedForLock(err error) bool {
	refused, _ := errors.AsType[tfcli.Failure](err)
	return regexp.MustCompile(`HTTP error: (409|412|423)\b`).MatchString(refused.Stderr)
}

func (b viaTerraform) push(data []byte) error { return b.store.Terraform.Push(data) }
func (b viaTerraform) unlock(id string) error { return b.tf.ForceUnlock(id) }
func (b viaTerraform) abandoned() bool        { return b.tf.Supervisor.Abandoned() }
