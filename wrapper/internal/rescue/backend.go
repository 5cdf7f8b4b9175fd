package rescue

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tfmend/internal/lazy"
	"tfmend/rules"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/tfcli"
)

// backend is all that a rescue does to the outside, besides reading and removing errored.tfstate.
type backend interface {
	// holder returns the lock on the state, or nil if it is free.
	holder() (*rules.Lock, error)
	read() (*state.Snapshot, error)
	backUp(old *state.Snapshot, next []byte) (path string, err error)
	// pushUnder writes under a lock that another process took. It returns errNeedsOwnLock if that cannot be done.
	pushUnder(lock rules.Lock, old *state.Snapshot, data []byte) error
	// push takes the lock without waiting, and fails if the state is no longer old.
	push(old *state.Snapshot, data []byte) error
	unlock(lock rules.Lock) error

	// untilInterrupt returns a context that ends at the next interrupt.
	untilInterrupt() context.Context
	// abandoned reports whether there has been a second interrupt.
	abandoned() bool
}

var (
	errNeedsOwnLock = errors.New("the backend takes a write only from the process that holds the lock")
	// errSessionAlive is for a lock that will end by itself if it is the run's, and so is never released.
	errSessionAlive = refuse("another run holds the state lock")
)

// viaTerraform is the real [backend].
type viaTerraform struct {
	tf    *tfcli.Client
	store *state.Store
}

// holder tries to take the lock, because Terraform describes one only to a command that fails to get it.
func (b viaTerraform) holder() (*rules.Lock, error) {
	err := b.store.Terraform.AwaitLock(0)
	if err == nil {
		return nil, nil
	}
	failure, _ := errors.AsType[tfcli.Failure](err)
	lock, described := rules.ParseLock(failure.Stderr)
	switch held := slices.ContainsFunc(failure.Errors, rules.LockRefused); {
	case held && b.store.LockEndsWithSession():
		return nil, errSessionAlive
	case held && described:
		return &lock, nil
	case held && b.store.Backend == "http":
		var asked *rules.Lock
		if asked, err = b.http().holder(b.untilInterrupt()); err == nil {
			return asked, nil
		}
	case held: // azurerm takes its lease in one request, and describes it in another
		return nil, refuse("the state is locked, and the backend does not say by whom")
	}
	return nil, fmt.Errorf("cannot tell who holds the state lock: %w", err)
}

func (b viaTerraform) http() httpBackend { return httpBackend{b.store.Config, b.tf.Env.Get} }

func (b viaTerraform) pushUnder(lock rules.Lock, old *state.Snapshot, data []byte) error {
	if b.store.Backend == "azurerm" {
		return errNeedsOwnLock
	}
	err := b.store.Replace(old, data, b.tf.PushUnlocked)
	if errors.Is(err, state.ErrUnconfirmed) {
		return nil // the lock has kept out all but a destroy with -lock=false
	}
	// A server that takes no write without the lock's id, as GitLab's, has let nobody write since old was read.
	failure, _ := errors.AsType[tfcli.Failure](err)
	if b.store.Backend == "http" && needsLockID().MatchString(failure.Stderr) {
		return b.http().write(b.untilInterrupt(), lock.ID, data)
	}
	return err
}

var needsLockID = lazy.Regexp(`HTTP error: (409|412|423)\b`)

func (b viaTerraform) push(old *state.Snapshot, data []byte) error {
	return b.store.Replace(old, data, b.store.Terraform.Push)
}

func (b viaTerraform) unlock(lock rules.Lock) error {
	if b.store.Backend == "http" {
		return b.http().unlock(b.untilInterrupt(), lock)
	}
	return b.tf.ForceUnlock(lock.ID)
}

func (b viaTerraform) backUp(old *state.Snapshot, next []byte) (string, error) {
	return b.store.BackUp(old, next)
}

func (b viaTerraform) read() (*state.Snapshot, error)  { return b.store.Read() }
func (b viaTerraform) abandoned() bool                 { return b.tf.Supervisor.Abandoned() }
func (b viaTerraform) untilInterrupt() context.Context { return b.tf.Supervisor.UntilNextInterrupt() }
