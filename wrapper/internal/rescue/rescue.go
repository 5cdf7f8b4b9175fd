// Package rescue finishes what a run could not because it lost its backend: it saves the run's state, and releases
// its lock.
//
// A Terraform that cannot save writes its state to errored.tfstate, and usually fails to unlock as well. It then
// advises `terraform state push` and `terraform force-unlock`. Both can destroy a colleague's work. Each failed save
// raises the file's serial, so the push may replace a later write without a word. And the lock that is held now may
// be that of the run which was waiting behind this one.
//
// So a rescue acts only on proof. As the run ends, the evidence goes into a [Record], which outlives the process for
// `terraform mend rescue`. The rescue compares it with the backend, to answer two questions:
//
//   - Is the lock the run's? See lock.go. Terraform never prints the id of a lock that it has taken, so the proof is
//     who took it, for what, and when.
//   - Is the backend's state the run's last write? See writes.go. Holding the lock does not settle that, since
//     Terraform suggests -lock=false to whoever meets it.
//
// If both hold, it backs the state up, pushes the file under the run's lock, and then unlocks, so that a waiting
// apply starts from all of the run's work. Where that order is not possible it pushes under a new lock, and fails
// if anyone got in between. Without proof it changes nothing.
package rescue

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/tidwall/sjson"

	"tfmend/internal/lazy"
	"tfmend/internal/tfstate"
	"tfmend/rules"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/tfcli"
)

// Rescuer rescues one state.
type Rescuer struct {
	tf         *tfcli.Client
	store      *state.Store
	interrupts interrupts
	announce   func(action, text string)
}

// interrupts is the part of a [proc.Supervisor] that ends a rescue.
type interrupts interface {
	UntilNextInterrupt() context.Context
	Abandoned() bool
}

// New returns the rescuer of a state. announce is told of each wait and each change, which it also gets in one word.
func New(tf *tfcli.Client, store *state.Store, announce func(action, text string)) *Rescuer {
	return &Rescuer{tf, store, tf.Supervisor, announce}
}

// NewRecord makes the record of a run that has just ended. The record can be used even if
// there is an error, which means only that a later command will not find it.
func (x *Rescuer) NewRecord(run Run) (*Record, error) {
	var data []byte
	var unread, unkept error
	if run.Unsaved && !run.Unwritten {
		data, unread = x.readErrored()
	}
	r := newRecord(run, data)
	if r.Locked {
		r.noteOthers(x.tf, x.store.Location)
	}
	r.path, unkept = x.store.Backups.KeepRecord(x.owner(), r.encode())
	return r, cmp.Or(unread, unkept)
}

// FindRecord returns the record of the run that left this directory's errored.tfstate or, if there is no such file,
// of the last run that left its lock. It returns nil if there is none.
func (x *Rescuer) FindRecord() (*Record, error) {
	info := x.tf.Dir.ErroredState()
	data, err := x.readErrored()
	if err != nil {
		return nil, err
	}
	records := readRecords(x.store.Backups.Records(x.owner()))
	// Several runs may have failed in one outage. If one of them has the lock, it comes first.
	if len(records) > 1 {
		if lock, _ := x.holder(); lock != nil { // the rescue names the error
			if i := slices.IndexFunc(records, func(r *Record) bool { return r.Locked && r.Matches(*lock) }); i > 0 {
				records = slices.Concat(records[i:i+1], records)
			}
		}
	}
	i := slices.IndexFunc(records, func(r *Record) bool {
		return data == nil && r.Locked || data != nil && r.wrote(data, info)
	})
	if i < 0 {
		// The file is an older run's, and a later one may have lost only its lock.
		i = slices.IndexFunc(records, func(r *Record) bool { return r.Locked && !r.Unsaved })
	}
	if i < 0 {
		return nil, nil
	}
	if records[i].Locked {
		records[i].noteOthers(x.tf, x.store.Location)
	}
	return records[i], nil
}

// owner names this root module and its state, whatever the backend's credentials are.
func (x *Rescuer) owner() string {
	at, address := x.store.Location, ""
	if at.Backend == "http" {
		address = x.http().setting("address") // it may be in the environment
	}
	settings, _ := json.Marshal(at.Settings()) // strings always encode
	name, _ := json.Marshal([]string{x.tf.Dir.Root, at.Backend, at.Workspace, at.Path, address, string(settings)})
	return state.Fingerprint(name)
}

// readErrored returns the content of errored.tfstate, which is nil only if there is no such file.
func (x *Rescuer) readErrored() ([]byte, error) {
	if info := x.tf.Dir.ErroredState(); info != nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", config.ErroredFile)
	}
	data, err := state.ReadFile(x.tf.Dir.Path(config.ErroredFile))
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", config.ErroredFile, err)
	}
	return data, nil
}

// Preview is what a rescue finds, and so what it would do.
type Preview struct {
	// Differences are those between errored.tfstate and the backend's state.
	Differences []Difference
	// Push is set if the file is to replace that state. Redundant is set if the two are the same.
	Push, Redundant bool
	// Caveat says why the push needs the user's word, or is "". See [Record.Accepted].
	Caveat string
	// Lock is the run's own lock, or nil if it holds none.
	Lock *rules.Lock

	stored *state.Snapshot
	file   *tfstate.State
}

// Preview examines what a run left, and writes nothing. r is nil if there is no record of the run.
// An error means that a rescue would change nothing. The differences may be known even then.
func (x *Rescuer) Preview(r *Record) (p Preview, err error) {
	err = x.retryWhileDown(r, func() error {
		p, err = x.preview(r)
		return err
	})
	return p, err
}

// Rescue saves the state that a run left and releases its lock, as far as its record proves that to be safe.
// It updates the record with what is still left.
func (x *Rescuer) Rescue(r *Record) error {
	if x.store.Unwritable != nil {
		return x.store.Unwritable
	}
	return x.retryWhileDown(r, func() error { return x.rescue(r) })
}

// A rescue starts again at each interval, for at most maxWait.
const (
	interval = 2 * time.Second
	maxWait  = time.Minute
)

// ErrWaitInterrupted is returned if an interrupt ended the wait for the backend.
var ErrWaitInterrupted = errors.New("interrupted while waiting for the backend")

// retryWhileDown repeats a step that fails because the backend is down or has yet to end a session.
// The step proves everything anew, since a request that got no answer may have landed.
func (x *Rescuer) retryWhileDown(r *Record, step func() error) error {
	interrupt := x.interrupts.UntilNextInterrupt()
	err := step()
	what := awaited(err, r)
	if what == "" || x.interrupts.Abandoned() {
		return err
	}
	deadline := time.Now().Add(maxWait)
	x.announce("", "waiting up to a minute for "+what)
	for ; what != ""; what = awaited(err, r) {
		if time.Now().After(deadline) {
			return fmt.Errorf("waited a minute for %s: %w", what, err)
		}
		select {
		case <-interrupt.Done():
			return ErrWaitInterrupted
		case <-time.After(interval):
		}
		if err = step(); err != nil && interrupt.Err() != nil && !errors.Is(err, ErrUnproven) {
			return ErrWaitInterrupted
		}
	}
	return err
}

// awaited says what has to happen before a step that failed in this way can succeed, or returns "".
func awaited(err error, r *Record) string {
	if errors.Is(err, errSessionAlive) {
		return "the backend to end the session that holds the state lock"
	}
	if err == nil || errors.Is(err, ErrUnproven) {
		return ""
	}
	// A run that may never have reached its backend is not held up for one that takes no connection.
	if down, refused := rules.BackendDown(err.Error()); down && (!refused || r != nil && !r.Unreported) {
		return "the backend to answer"
	}
	return ""
}

func (x *Rescuer) preview(r *Record) (s Preview, err error) {
	// The time is read first, so that an older file never gets that of a newer one.
	info := x.tf.Dir.ErroredState()
	data, err := x.readErrored()
	if err != nil {
		return s, err
	}
	if r.OnlyLocked() {
		data = nil
	}
	if r != nil && r.Unsaved && !r.manual && (data == nil || r.Unwritten) {
		// The lock is all that keeps the next apply from making everything again.
		return s, fmt.Errorf("there is no %s of this run's to push", config.ErroredFile)
	}
	if x.interrupts.Abandoned() {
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
		return s, refuse("cannot read %s: %w", config.ErroredFile, cmp.Or(err, errors.New("it is empty")))
	}
	if x.interrupts.Abandoned() {
		return s, proc.ErrInterrupted
	}
	if s.stored, err = x.store.Read(); err != nil {
		return s, fmt.Errorf("cannot read %w", err)
	}
	s.Differences = differences(contentOf(s.stored.State), contentOf(s.file))
	switch {
	case notOurs != nil:
		return s, notOurs
	case !absent(s.stored.State) && state.SameContent(s.stored.State, s.file):
		s.Redundant = true
		return s, nil
	case r == nil || !r.wrote(data, info):
		return s, refuse("there is no record that a run in this directory wrote this file for this state")
	}
	s.Caveat, err = r.checkStored(s.stored.State, s.file, s.Lock != nil)
	s.Push = err == nil
	return s, err
}

// rescue pushes before it unlocks, if it can. In the other order a waiting apply may
// take the lock, and start from a state that lacks the run's work.
func (x *Rescuer) rescue(r *Record) error {
	s, err := x.preview(r)
	if err != nil {
		return err
	}
	if r == nil {
		r = &Record{manual: true} // all that can be left to do is to remove a redundant file
	}
	if s.Caveat != "" && s.Caveat != r.Accepted {
		return refuse("%s", s.Caveat)
	}
	defer r.store()
	// From here on only this id counts. The unlock may land even if it fails or tfmend is
	// killed, and a run that was waiting could then pass for this one.
	if r.Locked = s.Lock != nil; r.Locked {
		r.LockID, r.Unreported = s.Lock.ID, false
		r.store()
	}
	if s.Push {
		if err = x.save(r, s); errors.As(err, new(state.Overwrote)) {
			return refuse("cannot save %s: %w", config.ErroredFile, err)
		} else if err != nil {
			return fmt.Errorf("cannot save %s: %w", config.ErroredFile, err)
		}
	}
	if s.file != nil {
		// Left in place, the file would invite a second push. If it stays, the next run warns of it.
		if os.Remove(x.tf.Dir.Path(config.ErroredFile)) == nil && s.Redundant {
			x.announce("removed", "removed "+config.ErroredFile+", as the backend has all of it")
		}
		r.Unsaved, r.Unwritten = false, false
	}
	if r.Locked {
		return x.release(r, *s.Lock)
	}
	return nil
}

// save backs up the backend's state, and replaces it with the file.
func (x *Rescuer) save(r *Record, s Preview) error {
	if x.store.Undecryptable != nil {
		return errors.New("`terraform state push` would write another file than the one that -state names")
	}
	data, err := successor(s.stored.State, s.file)
	if err != nil {
		return err
	}
	text := "pushed " + config.ErroredFile + " to the backend"
	if !absent(s.stored.State) {
		backup, err := x.store.BackUp(s.stored, data)
		if err != nil {
			return fmt.Errorf("cannot back up the state: %w", err)
		}
		text += "; the state as it was is in " + backup
	}
	if err = x.push(r, s, data); err == nil {
		x.announce("pushed", text)
	}
	return err
}

// push writes under the run's lock where the backend allows that, and otherwise under a new one.
func (x *Rescuer) push(r *Record, s Preview, data []byte) error {
	if x.interrupts.Abandoned() {
		return proc.ErrInterrupted
	}
	if s.Lock != nil && x.store.Backend != "azurerm" {
		return x.pushUnder(*s.Lock, s.stored, data)
	}
	// azurerm takes a write only from the process that holds the lock.
	if s.Lock != nil {
		// What was read under the lock is the run's last write. Its serial is recorded now,
		// because once the lock is released, nothing else could prove that to a later rescue.
		if !absent(s.stored.State) {
			r.Written = s.stored.Serial
			r.store()
		}
		if err := x.release(r, *s.Lock); err != nil {
			return err
		}
	}
	return state.Replace(x.store.Terraform, s.stored, data, true)
}

// pushUnder writes under a lock that another process took.
func (x *Rescuer) pushUnder(lock rules.Lock, old *state.Snapshot, data []byte) error {
	err := state.Replace(x.store.Terraform, old, data, false)
	if errors.Is(err, state.ErrUnconfirmed) {
		return nil // the lock has kept out all but a destroy with -lock=false
	}
	// A server that takes no write without the lock's id, as GitLab's, has let nobody write since old was read.
	failure, _ := errors.AsType[tfcli.Failure](err)
	if x.store.Backend == "http" && needsLockID().MatchString(failure.Stderr) {
		return x.http().write(x.interrupts.UntilNextInterrupt(), lock.ID, data)
	}
	return err
}

var needsLockID = lazy.Regexp(`HTTP error: (409|412|423)\b`)

func (x *Rescuer) release(r *Record, lock rules.Lock) (err error) {
	switch {
	case x.interrupts.Abandoned():
		return proc.ErrInterrupted
	case x.store.Backend == "http":
		err = x.http().unlock(x.interrupts.UntilNextInterrupt(), lock)
	default:
		err = x.store.Terraform.ForceUnlock(lock.ID)
	}
	if err != nil {
		return fmt.Errorf("cannot release this run's lock: %w", err)
	}
	r.Locked, r.Released = false, true
	x.announce("unlocked", "released this run's state lock "+lock.ID)
	return nil
}

// ownLock returns the run's lock, or nil if it holds none. Any other lock is an error, unless nothing is to be saved
// and nothing ever said that the run had a lock.
func (x *Rescuer) ownLock(r *Record) (*rules.Lock, error) {
	lock, err := x.holder()
	if err != nil || lock == nil || r.Unreported && !r.Matches(*lock) && !lock.Anonymous() {
		return nil, err
	}
	if err := r.checkLock(*lock, r.Locked); err != nil {
		return nil, err
	}
	return lock, nil
}

// errSessionAlive is for a lock that will end by itself if it is the run's, and so is never released.
var errSessionAlive = refuse("another run holds the state lock")

// silence is how long a backend may take to answer before the user is told of the wait.
const silence = 10 * time.Second

// holder returns the lock on the state, or nil if it is free. It tries to take the lock,
// because Terraform describes one only to a command that fails to get it.
func (x *Rescuer) holder() (*rules.Lock, error) {
	notice := time.AfterFunc(silence, func() {
		x.announce("", "waiting up to a minute for the backend to say who holds the state lock")
	})
	err := x.store.Terraform.AwaitLock(0)
	notice.Stop()
	if err == nil {
		return nil, nil
	}
	failure, _ := errors.AsType[tfcli.Failure](err)
	lock, described := rules.ParseLock(failure.Stderr)
	switch held := slices.ContainsFunc(failure.Errors, rules.LockRefused); {
	case held && x.store.LockEndsWithSession():
		return nil, errSessionAlive
	case held && described:
		return &lock, nil
	case held && x.store.Backend == "http":
		var asked *rules.Lock
		if asked, err = x.http().holder(x.interrupts.UntilNextInterrupt()); err == nil {
			return asked, nil
		}
	case held: // azurerm takes its lease in one request, and describes it in another
		return nil, refuse("the state is locked, and the backend does not say by whom")
	}
	return nil, fmt.Errorf("cannot tell who holds the state lock: %w", err)
}

// AskHolder asks an http backend who holds its lock, which Terraform passes on only from 1.15.
// It returns nil if it cannot tell.
func (x *Rescuer) AskHolder() *rules.Lock {
	if x.store.Backend != "http" {
		return nil
	}
	lock, _ := x.http().holder(x.tf.Supervisor.Context())
	return lock
}

func (x *Rescuer) http() httpBackend { return httpBackend{x.store.Config, x.tf.Env.Get} }

// successor is the file with the serial that follows the stored one. Terraform then refuses to
// push it if anyone has written since stored was read.
func successor(stored, file *tfstate.State) ([]byte, error) {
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
