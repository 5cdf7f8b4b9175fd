package installer

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-version"
)

// unpack puts a release's files in staging, and runs the binary there. If that
// reports the version want, staging becomes the directory target, in one step.
func unpack(ctx context.Context, archive []byte, want *version.Version, staging, target string) error {
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return fmt.Errorf("the archive is damaged: %w", err)
	}
	if err := extract(files, binaryName(), staging, 0o755); err != nil {
		return err
	}
	// Older releases have no licence file.
	if err := extract(files, "LICENSE.txt", staging, 0o644); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}

	got, err := askVersion(ctx, filepath.Join(staging, binaryName()))
	if err != nil {
		return fmt.Errorf("the downloaded binary does not work: %w", err)
	}
	if !got.Core().Equal(want.Core()) {
		return fmt.Errorf("the mirror's archive holds version %s instead", got)
	}

	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	// The directory can exist without its binary if that was deleted by hand.
	if err := os.RemoveAll(target); err != nil {
		return err
	}
	return os.Rename(staging, target)
}

// extract copies one file of an archive into dir. The file gets mode whatever the
// umask, because an image is often built by one user and run by another.
func extract(archive fs.FS, name, dir string, mode fs.FileMode) error {
	from, err := archive.Open(name)
	if err != nil {
		return fmt.Errorf("the archive is damaged: %w", err)
	}
	defer func() { _ = from.Close() }()
	to, err := os.Create(filepath.Join(dir, name))
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	// Without the sync, a power cut could keep the rename and lose the content.
	if err := cmp.Or(err, to.Sync(), to.Close()); err != nil {
		return fmt.Errorf("cannot unpack the archive: %w; check whether the disk is full, or a quota is reached", err)
	}
	return os.Chmod(to.Name(), mode)
}
