//go:build unix

package resume

import (
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// changedSince reports whether a path may now give other content: the file was written or moved into place,
// which its modification time may hide, or a link or a directory on the way to it was. A missing file has changed.
func changedSince(path string, since time.Time) bool {
	if _, err := os.Stat(path); err != nil { // which also rules out a loop of links
		return true
	}
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		var stat unix.Stat_t
		if unix.Lstat(path, &stat) != nil {
			return true
		}
		// A new entry gives a directory both times anew. A move changes only the one.
		onlyEntries := stat.Mode&unix.S_IFMT == unix.S_IFDIR && stat.Ctim == stat.Mtim
		if time.Unix(stat.Ctim.Unix()).After(since) && !onlyEntries {
			return true
		}
		if target, err := os.Readlink(path); err == nil {
			if dir, _ := filepath.EvalSymlinks(filepath.Dir(path)); !filepath.IsAbs(target) {
				target = filepath.Join(dir, target)
			}
			if changedSince(target, since) {
				return true
			}
		}
	}
	return false
}
