package state

import (
	"crypto/rand"
	"os"
	"path/filepath"

	"tfmend/rules"
)

// The records of runs that left a state unsaved or locked share one subdirectory.
// Each is named RANDOM-OWNER.json, where OWNER identifies a root module and its state.
const (
	recordDir    = "tfmend-leftovers"
	recordSuffix = ".json"
)

// KeepRecord stores a new record, and returns its path.
func (d Depot) KeepRecord(owner string, record []byte) (string, error) {
	for _, old := range d.list(recordDir, "") {
		if olderThan(old, journalKeptFor) {
			_ = os.Remove(old) // or next time
		}
	}
	var path string
	err := d.each(recordDir, func(dir string) error {
		path = filepath.Join(dir, rand.Text()+"-"+owner+recordSuffix)
		return WritePrivate(path, record)
	})
	if err != nil {
		return "", err
	}
	return path, nil
}

// Records returns the paths of an owner's records.
func (d Depot) Records(owner string) []string { return d.list(recordDir, "-"+owner+recordSuffix) }

// SameContent reports whether two states have the same lineage, resources and outputs.
func SameContent(a, b *rules.State) bool { return digest(a.Bytes()) == digest(b.Bytes()) }
