package state

import (
	"crypto/rand"
	"encoding/json"
	"os"

	"github.com/gofrs/flock"

	"tfmend/internal/tfstate"
	"tfmend/rules"
)

// A Journal holds a state's helm releases as they were before an apply. It
// outlives the apply only if a roll-back may still be needed: because tfmend was
// killed, or could not write the state. The next run then makes it.
type Journal struct {
	Lineage  string          `json:"lineage"`
	Releases []rules.Release `json:"releases"`

	path string
	lock *flock.Flock
}

// OpenJournal records the releases of before. It returns nil if there are none,
// or if the state is encrypted, since the journal would not be.
func OpenJournal(s *Store, before *tfstate.State) (*Journal, error) {
	releases := rules.Releases(before)
	if len(releases) == 0 || s.Encrypted() {
		return nil, nil
	}
	j := &Journal{Lineage: before.Lineage, Releases: releases}
	data, _ := json.Marshal(j) // strings always encode
	path, err := s.Backups.keep(s.key(before), rand.Text()+journalSuffix, data)
	if err != nil {
		return nil, err
	}
	defer s.Backups.prune()
	// The lock says that its run is alive, and ends with the process.
	j.path, j.lock = path, flock.New(path)
	_, _ = j.lock.TryLock() // without it, another run may only do the same roll-back
	return j, nil
}

// Journals returns those that ended runs left for a state.
func Journals(s *Store, now *tfstate.State) []*Journal {
	if now == nil {
		return nil
	}
	var journals []*Journal
	for _, path := range s.Backups.list(s.key(now), journalSuffix) {
		j := &Journal{path: path}
		data, err := os.ReadFile(path)
		if err == nil && abandoned(path) && json.Unmarshal(data, j) == nil && j.Lineage == now.Lineage {
			journals = append(journals, j)
		}
	}
	return journals
}

// Discard removes a journal whose roll-backs are made, or were never needed.
func (j *Journal) Discard() {
	if j == nil {
		return
	}
	if j.lock != nil {
		_ = j.lock.Close()
	}
	_ = os.Remove(j.path) // one that stays finds nothing to do
}
