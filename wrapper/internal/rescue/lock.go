package rescue

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"tfmend/rules"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/tfcli"
)

// ErrUnproven marks a refusal that better credentials would not change:
// the lock may be another run's, or the backend may hold another run's write.
var ErrUnproven = errors.New("nothing proves that it is safe")

// unproven is an error of the kind [ErrUnproven].
type unproven struct{ error }

func (unproven) Is(target error) bool { return target == ErrUnproven }

func refuse(format string, args ...any) error { return unproven{fmt.Errorf(format, args...)} }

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

// lockEvidence is the part of a [Record] that tells whether a lock is the run's.
type lockEvidence struct {
	Holder
	// Who is the run's user and machine, as Terraform writes them in a lock.
	Who string `json:"who"`
	// LockID is set once a rescue has proved a lock to be the run's. No other lock is taken for it after that.
	LockID string `json:"lock_id"`
	// OthersSince is the earliest start of the other Terraforms that were alive as the run ended, if they matter.
	OthersSince time.Time `json:"others_since,omitzero"`

	// otherAlive is why another Terraform on this machine may hold the lock, or nil. See [lockEvidence.checkLock].
	otherAlive error
}

// Matches reports whether a lock has the run's user, machine, operation and time.
// The user alone proves little: every job on a CI runner has the same.
func (r *lockEvidence) Matches(lock rules.Lock) bool {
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

// checkLock fails unless a lock that is held now is provably the run's. held is false if it has surely let go.
//
// Only one run holds the lock at a time. So if this one never let go, a lock that matches is its own. If it may have,
// a run of the same user on this machine can have taken over. That run's lock matches too, because a lock bears the
// time of the first request for it, however long the wait was. So no such run may be alive. And one that was alive
// as this one ended may have died with the lock since, so the lock must be older than it.
func (r *lockEvidence) checkLock(lock rules.Lock, held bool) error {
	const unproven = "the state lock is not provably this run's: "
	switch {
	case !held || !r.Matches(lock):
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

// noteOthers completes the evidence. The processes are listed once, before anything is asked of the backend: a run that
// holds the lock when it is asked for was alive by then, even if it has lost the backend too and ended since.
func (r *lockEvidence) noteOthers(tf *tfcli.Client, ours state.Location) {
	if !r.HeldAt.IsZero() || r.LockID != "" {
		return
	}
	binary, _ := tf.Binary() // without one, the usual names are left
	others, err := otherTerraforms(binary.Path, ours)
	if err != nil {
		r.otherAlive = fmt.Errorf("cannot list this user's processes, one of which may hold it: %w", err)
	}
	for _, p := range others {
		r.otherAlive = fmt.Errorf("process %d is another Terraform of this user, and may have taken it since", p.pid)
		if since := cmp.Or(p.started, r.Started); r.OthersSince.IsZero() || since.Before(r.OthersSince) {
			r.OthersSince = since
		}
	}
}
