package installer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// home is the directory in TFMEND_HOME. It is empty when that is unset and the
// user has no cache directory; then every path below it is empty too.
type home string

func (h home) path(elem ...string) string {
	if h == "" {
		return ""
	}
	return filepath.Join(string(h), filepath.Join(elem...))
}

func (h home) store() store {
	return store{name: "TFMEND_HOME", dir: h.path("versions")}
}

// readCache reports whether the cache has an entry, and decodes it into value.
func (h home) readCache(topic, subject string, value any) bool {
	data, err := os.ReadFile(h.cacheFile(topic, subject))
	return err == nil && json.Unmarshal(data, value) == nil
}

// writeCache saves value as JSON, so an entry that is cut short or half written fails to
// parse and counts as missing. That spares temporary files, which a kill would leave.
func (h home) writeCache(topic, subject string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(h.path("cache"), 0o755); err != nil {
		return err
	}
	return os.WriteFile(h.cacheFile(topic, subject), data, 0o644)
}

// cacheFile names one file per subject, so that writers need no lock.
func (h home) cacheFile(topic, subject string) string {
	return h.path("cache", topic+"-"+digest(subject))
}

// withStaging calls change while holding the home's lock, with an empty
// directory on the same file system as the store. The system drops the lock
// when its holder dies, so whatever is found in that directory was left by a killed install.
func (h home) withStaging(ctx context.Context, notify func(string), change func(staging string) error) error {
	if h == "" {
		return errors.New("there is no cache directory: set TFMEND_HOME to a writable directory")
	}
	unwritable := func(err error) error {
		return fmt.Errorf("cannot write to %s: %w; set TFMEND_HOME to a writable directory", h, err)
	}
	if err := os.MkdirAll(string(h), 0o755); err != nil {
		return unwritable(err)
	}

	// NFS grants an exclusive lock only on a file that is open for writing.
	lock := flock.New(h.path("lock"), flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(0o666))
	locked, err := lock.TryLock()
	if err != nil {
		return unwritable(err)
	}
	if !locked {
		notify("waiting for another tfmend that is installing into " + string(h))
		if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
	defer func() { _ = lock.Unlock() }()

	staging := h.path("staging")
	if err := os.RemoveAll(staging); err != nil {
		return unwritable(err)
	}
	if err := os.Mkdir(staging, 0o755); err != nil {
		return unwritable(err)
	}
	// If this fails, the next holder of the lock tries again.
	defer func() { _ = os.RemoveAll(staging) }()
	return change(staging)
}
