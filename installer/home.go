package installer

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"go.uber.org/zap"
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

// cacheFile names one file per subject, so that writers need no lock.
func (h home) cacheFile(topic, subject string) string {
	return h.path("cache", topic+"-"+digest(subject))
}

func digest(text string) string {
	sum := fnv.New64a()
	_, _ = sum.Write([]byte(text)) // a hash never fails
	return fmt.Sprintf("%016x", sum.Sum64())
}

// writeCache saves data if it can: without a cache tfmend is only slower.
// Entries are JSON, so one that is cut short or half written fails to parse and
// counts as missing. That spares temporary files, which a kill would leave.
func (in *Installer) writeCache(path string, data []byte) {
	if path == "" {
		return
	}
	err := os.MkdirAll(filepath.Dir(path), 0o755)
	if err == nil {
		err = os.WriteFile(path, data, 0o644)
	}
	if err != nil {
		in.log.Debug("cannot write the cache", zap.Error(err))
	}
}

// withStaging calls change while holding the home's lock, with an empty
// directory on the same file system as the store. The system drops the lock
// when its holder dies, so whatever is found in that directory was left by a killed install.
func (in *Installer) withStaging(ctx context.Context, change func(staging string) error) error {
	if in.home == "" {
		return errors.New("there is no cache directory: set TFMEND_HOME to a writable directory")
	}
	unwritable := func(err error) error {
		return fmt.Errorf("cannot write to %s: %w; set TFMEND_HOME to a writable directory", in.home, err)
	}
	if err := os.MkdirAll(string(in.home), 0o755); err != nil {
		return unwritable(err)
	}

	// NFS grants an exclusive lock only on a file that is open for writing.
	lock := flock.New(in.home.path("lock"), flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(0o666))
	locked, err := lock.TryLock()
	if err != nil {
		return unwritable(err)
	}
	if !locked {
		in.notifyf("waiting for another tfmend that is installing into %s", in.home)
		if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
	defer func() { _ = lock.Unlock() }()

	staging := in.home.path("staging")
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
