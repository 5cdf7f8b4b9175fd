//go:build unix

package resume

import (
	"time"

	"golang.org/x/sys/unix"
)

// lastChanged returns when a file was last written or moved into place, which its modification time may hide.
func lastChanged(path string) (time.Time, error) {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	return time.Unix(stat.Ctim.Unix()), err
}
