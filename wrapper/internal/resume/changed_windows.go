package resume

import (
	"os"
	"time"
)

// lastChanged returns when a file was last written.
func lastChanged(path string) (time.Time, error) {
	info, err := os.Stat(path)
	if err != nil {
		return time.Time{}, err
	}
	return info.ModTime(), nil
}
