package state

import (
	"crypto/rand"
	"os"
	"path/filepath"

	"tfmend/rules"
)

// Records of what runs have left unsaved or locked are in one directory of the depot.
// Each is named RANDOM-OWNER.json, where OWNER identifies a root module and its state.
const (
	leftoverDir    = "tfmend-leftovers"
	leftoverSuffix = ".json"
)

// KeepLeftover stores a new record, and returns its path.
func (d Depot) KeepLeftover(owner string, record []byte) (string, error) {
	for _, old := range d.list(leftoverDir, "") {
		if olderThan(old, journalKeptFor) {
			_ = os.Remove(old) // or next time
		}
	}
	var path string
	err := d.each(leftoverDir, func(dir string) error {
		path = filepath.Join(dir, rand.Text()+"-"+owner+leftoverSuffix)
		return WritePrivate(path, record)
	})
	if err != nil {
		return "", err
	}
	return path, nil
}

// Leftovers returns the paths of an owner's records.
func (d Depot) Leftovers(owner string) []string { return d.list(leftoverDir, "-"+owner+leftoverSuffix) }

// SameContent reports whether two states have the same lineage, resources and outputs.
func SameContent(a, b *rules.State) bool { return digest(a.Bytes()) == digest(b.Bytes()) }
