package rescue

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/state"
)

// Unfinished is what a run could not finish because it lost its backend.
type Unfinished struct {
	// Unsaved is set if the backend lacks the run's state.
	Unsaved bool `json:"unsaved"`
	// Unwritten is set if that state is not in errored.tfstate either.
	Unwritten bool `json:"unwritten"`
	// Locked is set if the run could not release its lock.
	Locked bool `json:"locked"`
	// Unreported is set if that is only a possibility: the run lost its backend as it took the lock or
	// loaded the state, where Terraform does not say whether it still holds the lock.
	Unreported bool `json:"unreported,omitempty"`
}

// Any reports whether there is something to rescue.
func (u Unfinished) Any() bool { return u.Unsaved || u.Locked }

// Run is what is known of a run that has lost its backend.
type Run struct {
	Unfinished
	Holder
	// Before is the state that it started from, or nil if that is not known.
	Before *tfstate.State
	// Begun are the changes that it started on, and its moves, as far as they are known.
	Begun []tfplan.Change
	// Ahead is the most by which failed saves can have put the serial of its file
	// ahead of its last write. It is 0 if they could not be counted.
	Ahead uint64
	// Inexact is set if some of the errors that were counted may not be failed saves.
	Inexact bool
}

// A Record is the evidence on which a run's state is pushed and its lock released, at once or by a later command.
// It holds no value from the state. It is kept in the backup directory, so a checkout does not bring one along.
type Record struct {
	Unfinished
	Holder
	// Who is the run's user and machine, as Terraform writes them in a lock.
	Who string `json:"who"`
	// LockID is set once a rescue has proved a lock to be the run's. No other lock is taken for it after that.
	LockID string `json:"lock_id"`
	// OthersSince is the earliest start of the other Terraforms that were alive as the run ended, if they matter.
	OthersSince time.Time `json:"others_since,omitzero"`
	// File is the fingerprint of the errored.tfstate that the run wrote, or "".
	File string `json:"file"`
	// Lineage is that of the state that the run started from, or "".
	Lineage string `json:"lineage"`
	// Written is the serial of the run's last write to the backend, or of the state that it started from if
	// it made none. Where that is not known for sure it is a lower number, never a higher one.
	Written uint64 `json:"written"`
	// Counted is set if the run's failed saves could be counted, so that Written is meant to be exact.
	Counted bool `json:"counted,omitempty"`
	// Start is the serial of the state that the run started from.
	Start uint64 `json:"start"`
	// Changed holds each address that the run may have changed, with the fingerprints of the ids that it had before.
	Changed map[string][]string `json:"changed"`
	// Updated are those of the addresses that it changed in place, so that each of its writes has an object there.
	Updated []string `json:"updated"`
	// Before holds each address and output that it changed or refreshed, with the fingerprint of its earlier values.
	Before map[string]string `json:"refreshed"`

	// Accepted is the [Preview.Caveat] that the user has read and approved. Any other forbids the push.
	Accepted string `json:"-"`

	// path is where the record is kept, or "" if it could not be.
	path string
	// manual is set if `mend rescue` has read the record, and so the user has had time to deal with the file.
	manual bool
	// otherAlive is why another Terraform on this machine may hold the lock, or nil. See [Record.checkLock].
	otherAlive error
}

// newRecord describes a run. data is the errored.tfstate that it wrote, or nil.
func newRecord(run Run, data []byte) *Record {
	r := &Record{
		Unfinished: run.Unfinished, Holder: run.Holder, Who: state.Me(),
		Changed: map[string][]string{}, Before: map[string]string{},
	}
	if run.Before != nil {
		r.Lineage, r.Start, r.Written = run.Before.Lineage, run.Before.Serial, run.Before.Serial
	}
	if data != nil {
		r.File = state.Fingerprint(data)
	}
	file, err := state.Parse(data)
	if err != nil { // a rescue names the error
		file = nil
	}
	r.Counted = file != nil && run.Ahead > 0 && !run.Inexact
	if file != nil && run.Ahead > 0 && file.Serial > run.Ahead {
		r.Written = max(r.Written, file.Serial-run.Ahead)
	}
	if run.Unsaved {
		r.noteChanges(run, file)
	}
	return r
}

// NewRecord makes the record of a run that has just ended. The record can be used even if
// there is an error, which means only that a later command will not find it.
func (x *Rescuer) NewRecord(run Run) (*Record, error) {
	var data []byte
	var unread, unkept error
	if run.Unsaved && !run.Unwritten {
		data, _, unread = readErrored(x.tf.Dir)
	}
	r := x.noteOthers(newRecord(run, data))
	r.path, unkept = x.store.Backups.KeepRecord(x.owner(), r.encode())
	return r, cmp.Or(unread, unkept)
}

// FindRecord returns the record of the run that left this directory's errored.tfstate or, if there is no such file,
// of the last run that left its lock. It returns nil if there is none.
func (x *Rescuer) FindRecord() (*Record, error) {
	data, written, err := readErrored(x.tf.Dir)
	if err != nil {
		return nil, err
	}
	var records []*Record
	for _, path := range x.store.Backups.Records(x.owner()) {
		r := &Record{path: path, manual: true}
		// A record that cannot be read proves nothing.
		if text, err := os.ReadFile(path); err == nil && json.Unmarshal(text, r) == nil {
			records = append(records, r)
		}
	}
	slices.SortFunc(records, func(a, b *Record) int { return b.Started.Compare(a.Started) })
	// Several runs may have failed in one outage. If one of them has the lock, it comes first.
	if len(records) > 1 {
		if lock, _ := x.holder(); lock != nil { // the rescue names the error
			if i := slices.IndexFunc(records, func(r *Record) bool { return r.Locked && r.Matches(*lock) }); i > 0 {
				records = slices.Concat(records[i:i+1], records)
			}
		}
	}
	for _, r := range records {
		if data == nil && r.Locked || data != nil && r.wrote(data, written) {
			return x.noteOthers(r), nil
		}
	}
	// The file is an older run's, and a later one may have lost only its lock.
	if i := slices.IndexFunc(records, func(r *Record) bool { return r.Locked && !r.Unsaved }); i >= 0 {
		return x.noteOthers(records[i]), nil
	}
	return nil, nil
}

// OnlyLocked reports whether the run left nothing but its lock, so that any errored.tfstate is another run's.
func (r *Record) OnlyLocked() bool { return r != nil && r.Locked && !r.Unsaved && r.File == "" }

// wrote reports whether a file with this content and time is the run's. A Terraform that cannot write
// the file prints the state, and the user is told to save that in its place.
func (r *Record) wrote(data []byte, modified time.Time) bool {
	return r.File == state.Fingerprint(data) || r.Unwritten && modified.After(r.Started)
}

// owner names this root module and its state, whatever the backend's credentials are.
func (x *Rescuer) owner() string {
	address := ""
	if x.store.Backend == "http" {
		address = httpBackend{x.store.Config, x.tf.Env.Get}.setting("address") // it may be in the environment
	}
	at := x.store.Location
	settings, _ := json.Marshal(at.Settings()) // strings always encode
	name, _ := json.Marshal([]string{x.tf.Dir.Root, at.Backend, at.Workspace, at.Path, address, string(settings)})
	return state.Fingerprint(name)
}

func (r *Record) encode() []byte {
	data, _ := json.Marshal(r) // it holds nothing that can fail
	return data
}

// store brings the kept record up to date, or removes it once nothing is left.
// If that fails the old one stays, and a rescue checks all that it says against the backend.
func (r *Record) store() {
	switch {
	case r.path == "":
	case r.Any():
		_ = state.WritePrivate(r.path, r.encode())
	default:
		_ = os.Remove(r.path)
	}
}

// readErrored returns the content of errored.tfstate, which is nil only if there is no such file.
func readErrored(dir config.Dir) (data []byte, modified time.Time, err error) {
	path := dir.Path(config.ErroredFile)
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, modified, nil
	case err != nil:
		return nil, modified, err
	case !info.Mode().IsRegular():
		return nil, modified, &fs.PathError{Op: "read", Path: path, Err: errors.New("it is not a regular file")}
	case info.Size() > state.MaxSize:
		return nil, modified, &fs.PathError{Op: "read", Path: path, Err: state.ErrTooLarge}
	}
	data, err = os.ReadFile(path)
	return data, info.ModTime(), err
}
