package rescue

import (
	"cmp"
	"fmt"
	"time"

	"tfmend/rules"
	"tfmend/wrapper/internal/state"
)

// Holder describes a run closely enough to tell its lock from anyone else's.
type Holder struct {
	// Command is the subcommand, such as "apply".
	Command string    `json:"command"`
	Started time.Time `json:"started"`
	// HeldAt is a time at which the run held the lock, and after which it surely did not release it.
	HeldAt time.Time `json:"held_at"`
	// If it may have released the lock, or never had it, HeldAt is zero and these are set instead: a time by which
	// it had asked for the lock, and, if there is one, a time at which it held it.
	AskedBy   time.Time `json:"asked_by,omitzero"`
	GrantedBy time.Time `json:"granted_by,omitzero"`
}

// Matches reports whether a lock has the run's user, machine, operation and time.
// The user alone proves little: every job on a CI runner has the same.
func (r *Record) Matches(lock rules.Lock) bool {
	if r.LockID != "" {
		return lock.ID == r.LockID
	}
	operation := cmp.Or(map[string]string{
		"plan": rules.OperationPlan, "refresh": rules.OperationRefresh, "import": rules.OperationImport,
	}[r.Command], rules.OperationApply)
	within := func(end time.Time) bool {
		return !lock.Created.IsZero() && !lock.Created.Before(r.Started) && !lock.Created.After(cmp.Or(r.HeldAt, end))
	}
	// GitLab's time is that of the grant, so a run that got the lock after this one has a later time.
	if lock.Anonymous() && lock.Operation == state.ProbeOperation {
		return within(r.GrantedBy)
	}
	return lock.Who == r.Who && lock.Operation == operation && within(r.AskedBy)
}

// checkLock fails unless a lock that is held now is provably the run's.
//
// Only one run holds the lock at a time. So if this one never let go, a lock that matches is its own. If it may have,
// a run of the same user on this machine can have taken over. That run's lock matches too, because a lock bears the
// time of the first request for it, however long the wait was. So no such run may be alive. And one that was alive
// as this one ended may have died with the lock since, so the lock must be older than it.
func (r *Record) checkLock(lock rules.Lock) error {
	const unproven = "the state lock is not provably this run's: "
	switch {
	case !r.Locked || !r.Matches(lock):
		return refuse(unproven+"%s", lock.Describe(time.Now()))
	case r.LockID != "":
		return nil
	case r.otherAlive != nil:
		return refuse(unproven+"%w", r.otherAlive)
	case !r.OthersSince.IsZero() && !lock.Created.Before(r.OthersSince):
		return refuse(unproven+"another Terraform of this user may have taken over, and ended since; %s",
			lock.Describe(time.Now()))
	}
	return nil
}

// noteOthers completes a record. The processes are listed once, before anything is asked of the backend: a run that
// holds the lock when it is asked for was alive by then, even if it has lost the backend too and ended since.
func (x *Rescuer) noteOthers(r *Record) *Record {
	if !r.Locked || !r.HeldAt.IsZero() || r.LockID != "" {
		return r
	}
	others, err := x.otherTerraforms()
	if err != nil {
		r.otherAlive = fmt.Errorf("cannot list this user's processes, one of which may hold it: %w", err)
	}
	for _, p := range others {
		r.otherAlive = fmt.Errorf("process %d is another Terraform of this user, and may have taken it since", p.pid)
		if since := cmp.Or(p.started, r.Started); r.OthersSince.IsZero() || since.Before(r.OthersSince) {
			r.OthersSince = since
		}
	}
	return r
}

// ownLock returns the run's lock, or nil if it holds none. Any other lock is an error, unless nothing is to be saved
// and nothing ever said that the run had a lock.
func (x *Rescuer) ownLock(r *Record) (*rules.Lock, error) {
	lock, err := x.holder()
	switch {
	case err != nil || lock == nil:
		return nil, err
	case r.Unreported && !r.Matches(*lock) && !lock.Anonymous():
		return nil, nil
	}
	if err := r.checkLock(*lock); err != nil {
		return nil, err
	}
	return lock, nil
}

// AskHolder asks an http backend who holds its lock, which Terraform passes on only from 1.15.
// It returns nil if it cannot tell.
func (x *Rescuer) AskHolder() *rules.Lock {
	if x.store.Backend != "http" {
		return nil
	}
	lock, _ := httpBackend{x.store.Config, x.tf.Env.Get}.holder(x.tf.Supervisor.Context())
	return lock
}
