package state

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

const (
	keptBackups = 10
	keptFor     = 7 * 24 * time.Hour
	// A journal is the only record of a lost change, so it outlasts a long holiday. A rescue's record is kept as long.
	journalKeptFor = 90 * 24 * time.Hour

	// A backup is named TIME_DIGEST.tfstate, where DIGEST identifies the state
	// that replaced it. Its directory is named for the state it belongs to.
	backupTime    = "20060102T150405.000000000Z"
	backupSuffix  = ".tfstate"
	journalSuffix = ".journal"
	partialSuffix = ".partial"
)

// BackupDirs are where tfmend keeps its own files, which may hold secrets from a state. It writes
// under the first of them that can be written, and reads them all.
type BackupDirs []string

// keep stores a new file in a subdirectory of the first root that takes it, and returns its path.
func (d BackupDirs) keep(sub, name string, data []byte) (string, error) {
	var errs []error
	for _, root := range d {
		path := filepath.Join(root, sub, name)
		err := os.MkdirAll(filepath.Dir(path), 0o700)
		if err == nil {
			err = WritePrivate(path, data)
		}
		if err == nil {
			return path, nil
		}
		errs = append(errs, err)
	}
	return "", cmp.Or(errors.Join(errs...), errors.New("there is no directory for it"))
}

// list returns the paths in a subdirectory of every root whose names end in suffix.
func (d BackupDirs) list(sub, suffix string) []string {
	var paths []string
	for _, root := range d {
		entries, _ := os.ReadDir(filepath.Join(root, sub)) // it is usually absent
		for _, e := range entries {
			if strings.HasSuffix(e.Name(), suffix) {
				paths = append(paths, filepath.Join(root, sub, e.Name()))
			}
		}
	}
	return paths
}

// WritePrivate makes a file that only its owner can read, whole or not at all.
func WritePrivate(path string, data []byte) error {
	f, err := os.CreateTemp(filepath.Dir(path), "*"+partialSuffix)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return err
}

type backup struct {
	path, replacedBy string
	made             time.Time
}

// backups returns a state's backups, newest first.
func (d BackupDirs) backups(key string) []backup {
	var found []backup
	for _, path := range d.list(key, backupSuffix) {
		stamp, replacedBy, _ := strings.Cut(strings.TrimSuffix(filepath.Base(path), backupSuffix), "_")
		if made, err := time.Parse(backupTime, stamp); err == nil {
			found = append(found, backup{path, replacedBy, made})
		}
	}
	slices.SortFunc(found, func(a, b backup) int { return b.made.Compare(a.made) })
	return found
}

// prune removes the old files of every state. It touches only names of its
// own, as TFMEND_BACKUP_DIR may hold other things. What fails is left for next time.
func (d BackupDirs) prune() {
	for _, dir := range d.list("", "") {
		key := filepath.Base(dir)
		if _, err := hex.DecodeString(key); err != nil || len(key) != len(Fingerprint(nil)) {
			continue
		}
		for i, b := range d.backups(key) {
			if i >= keptBackups || olderThan(b.path, keptFor) {
				_ = os.Remove(b.path)
			}
		}
		for _, path := range d.list(key, partialSuffix) {
			if olderThan(path, time.Hour) {
				_ = os.Remove(path)
			}
		}
		// Under Coder each build has a directory of its own, and never comes back to it.
		for _, path := range d.list(key, journalSuffix) {
			if olderThan(path, journalKeptFor) && abandoned(path) {
				_ = os.Remove(path)
			}
		}
		if olderThan(dir, time.Hour) {
			_ = os.Remove(dir) // only if it is empty
		}
	}
}

func olderThan(path string, age time.Duration) bool {
	info, err := os.Stat(path)
	return err == nil && time.Since(info.ModTime()) > age
}

// The records of runs that left a state unsaved or locked share one subdirectory.
// Each is named RANDOM-OWNER.json, where OWNER identifies a root module and its state.
const (
	recordDir    = "tfmend-leftovers"
	recordSuffix = ".json"
)

// KeepRecord stores a new record, and returns its path.
func (d BackupDirs) KeepRecord(owner string, record []byte) (string, error) {
	for _, old := range d.list(recordDir, "") {
		if olderThan(old, journalKeptFor) {
			_ = os.Remove(old) // or next time
		}
	}
	return d.keep(recordDir, rand.Text()+"-"+owner+recordSuffix, record)
}

// Records returns the paths of an owner's records.
func (d BackupDirs) Records(owner string) []string { return d.list(recordDir, "-"+owner+recordSuffix) }

// abandoned reports whether no live process holds the lock on a file.
func abandoned(path string) bool {
	lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
	free, _ := lock.TryLock()
	_ = lock.Close()
	return free
}
