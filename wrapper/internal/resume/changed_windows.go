package resume

import (
	"os"
	"time"
)

// changedSince reports whether a file has been written, or is missing.
func changedSince(path string, since time.Time) bool {
	info, err := os.Stat(path)
	return err != nil || info.ModTime().After(since)
}
