package rescue

import (
	"encoding/json"
	"io/fs"
	"os"
	"slices"

	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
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
	lockEvidence
	writeEvidence
	// File is the fingerprint of the errored.tfstate that the run wrote, or "".
	File string `json:"file"`

	// Accepted is the [Preview.Caveat] that the user has read and approved. Any other forbids the push.
	Accepted string `json:"-"`
	// Released is set once a rescue has released the run's lock, rather than found it free.
	Released bool `json:"-"`

	// path is where the record is kept, or "" if it could not be.
	path string
	// manual is set if `mend rescue` has read the record, and so the user has had time to deal with the file.
	manual bool
}

// newRecord describes a run. data is the errored.tfstate that it wrote, or nil.
func newRecord(run Run, data []byte) *Record {
	r := &Record{Unfinished: run.Unfinished}
	r.Holder, r.Who = run.Holder, state.Me()
	if data != nil {
		r.File = state.Fingerprint(data)
	}
	file, err := state.Parse(data)
	if err != nil { // a rescue names the error
		file = nil
	}
	if run.Before != nil {
		r.Lineage, r.Start, r.Written = run.Before.Lineage, run.Before.Serial, run.Before.Serial
	}
	r.Counted = file != nil && run.Ahead > 0 && !run.Inexact
	if file != nil && run.Ahead > 0 && file.Serial > run.Ahead {
		r.Written = max(r.Written, file.Serial-run.Ahead)
	}
	if run.Unsaved {
		r.noteChanges(run.Before, file, run.Begun)
	}
	return r
}

// readRecords returns the records in these files, the last run's first.
func readRecords(paths []string) (records []*Record) {
	for _, path := range paths {
		r := &Record{path: path, manual: true}
		// A record that cannot be read proves nothing.
		if text, err := os.ReadFile(path); err == nil && json.Unmarshal(text, r) == nil {
			records = append(records, r)
		}
	}
	slices.SortFunc(records, func(a, b *Record) int { return b.Started.Compare(a.Started) })
	return records
}

// OnlyLocked reports whether the run left nothing but its lock, so that any errored.tfstate is another run's.
func (r *Record) OnlyLocked() bool { return r != nil && r.Locked && !r.Unsaved && r.File == "" }

// wrote reports whether a file with this content and time is the run's. A Terraform that cannot write
// the file prints the state, and the user is told to save that in its place.
func (r *Record) wrote(data []byte, info fs.FileInfo) bool {
	return r.File == state.Fingerprint(data) || r.Unwritten && info != nil && info.ModTime().After(r.Started)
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
