package installer

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/go-version"
	"github.com/hashicorp/hc-install/product"
	"github.com/hashicorp/hc-install/releases"
	"go.uber.org/zap"
)

// listReleases has hc-install list the versions that m offers.
func listReleases(ctx context.Context, m mirror) ([]*version.Version, error) {
	if m.unusable != nil {
		return nil, m.unusable
	}
	t := newTransport(m, nil)
	sources, err := (&releases.Versions{
		Product:     product.Terraform,
		ApiBaseURL:  m.url,
		HTTPClient:  t.client(),
		ListTimeout: noTimeout,
	}).List(ctx)
	if err != nil {
		return nil, t.explain(err)
	}
	var all []*version.Version
	for _, source := range sources {
		if release, ok := source.(*releases.ExactVersion); ok {
			all = append(all, release.Version)
		}
	}
	return all, nil
}

// download has hc-install fetch, verify and unpack v under staging, and returns
// the binary's path. progress is a terminal to draw on, or nil.
func download(
	ctx context.Context, m mirror, v *version.Version, staging string, progress io.Writer, debug *zap.Logger,
) (string, error) {
	key, err := trustedKeys(m.keyFile)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(staging, "release")
	if err := os.Mkdir(dir, 0o755); err != nil {
		return "", err
	}
	t := newTransport(m, progress)
	release := &releases.ExactVersion{
		Product:          product.Terraform,
		Version:          v,
		InstallDir:       dir,
		Timeout:          noTimeout,
		ArmoredPublicKey: key,
		ApiBaseURL:       m.url,
		HTTPClient:       t.client(),
	}
	w := &installLog{log: debug}
	release.SetLogger(log.New(w, "", 0))

	var path string
	withTempDir(staging, func() { path, err = release.Install(ctx) })

	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case w.failure != nil:
		return "", w.failure
	case w.verified:
		return path, checkUnpacked(dir, w.size)
	case err == nil:
		return "", errors.New("the archive's checksum was not verified")
	case !w.listed && t.lastStatus == http.StatusNotFound:
		return "", fmt.Errorf("there is no such version at %s, or it has no signature there (404 Not Found)", m.url)
	case strings.Contains(err.Error(), "unable to verify checksums signature") && !t.lastIsPage:
		return "", fmt.Errorf("%w; if the mirror signs with its own key, name that key's file in TFMEND_MIRROR_KEY",
			err)
	}
	return "", t.explain(err)
}

// checkUnpacked catches a write that failed while unpacking, which hc-install
// neither returns nor logs. Running the binary is not proof enough: one that
// lacks its tail can still start.
func checkUnpacked(dir string, want int64) error {
	var got int64
	if info, err := os.Stat(filepath.Join(dir, product.Terraform.BinaryName())); err == nil {
		got = info.Size()
	}
	if got != want {
		return fmt.Errorf("only %d of the binary's %d bytes could be written to %s: "+
			"the disk is full, or a quota is reached",
			got, want, dir)
	}
	return nil
}

// An installLog reads hc-install's log, because v0.10.0 drops every error that
// comes after the archive starts to arrive. If a later version rewords these
// lines, nothing counts as verified and installs fail safely.
type installLog struct {
	log *zap.Logger

	listed   bool  // the mirror has the version's signature
	verified bool  // the archive has the signed checksum
	size     int64 // of the binary in the archive
	failure  error
}

func (w *installLog) Write(p []byte) (int, error) {
	line := strings.TrimSpace(string(p))
	w.log.Debug(line)
	switch {
	case strings.HasPrefix(line, "downloading checksums from "):
		w.listed = true
	case strings.HasPrefix(line, "failed to calculate hash of "):
		_, cause, _ := strings.Cut(line, `": `)
		w.failure = fmt.Errorf("the download was cut short: %s", cause)
	case strings.HasPrefix(line, "checksum does not match "):
		w.failure = fmt.Errorf("the archive is not the one that was signed: %s", line)
	case strings.HasPrefix(line, "checksum matches "):
		w.verified = true
	case strings.HasPrefix(line, "copied "):
		// This is the only moment when the archive is whole and not yet deleted.
		_, archive, _ := strings.Cut(line, " bytes to ")
		w.size, w.failure = binarySize(archive)
	}
	return len(p), nil
}

func binarySize(archive string) (int64, error) {
	r, err := zip.OpenReader(archive)
	if err != nil {
		return 0, fmt.Errorf("the archive is damaged: %w", err)
	}
	defer func() { _ = r.Close() }()
	info, err := fs.Stat(r, product.Terraform.BinaryName())
	if err != nil {
		return 0, fmt.Errorf("the archive holds no %s", product.Terraform.BinaryName())
	}
	return info.Size(), nil
}

// withTempDir makes dir the process's temporary directory while f runs.
// hc-install has no setting for where the archive goes, and in the system's
// directory it would outlive a kill, or fail on a read-only root.
func withTempDir(dir string, f func()) {
	// These calls fail only for a malformed name or value.
	if old, set := os.LookupEnv(tempDirVariable); set {
		defer func() { _ = os.Setenv(tempDirVariable, old) }()
	} else {
		defer func() { _ = os.Unsetenv(tempDirVariable) }()
	}
	_ = os.Setenv(tempDirVariable, dir)
	f()
}

// checkRelease runs the new binary. The index that led to it is not signed, so
// only this shows that it is the version that was asked for.
func checkRelease(ctx context.Context, path string, want *version.Version) error {
	// hc-install leaves it private, but an image is often built by one user
	// and run by another.
	if err := os.Chmod(path, 0o755); err != nil {
		return err
	}
	got, err := askVersion(ctx, path)
	if err != nil {
		return fmt.Errorf("the downloaded binary does not work: %w", err)
	}
	if !got.Core().Equal(want.Core()) {
		return fmt.Errorf("the mirror's archive holds version %s instead", got)
	}
	return nil
}

// publish moves the directory of the binary at from so that the binary is at
// to, in one step.
func publish(from, to string) error {
	// Otherwise a power cut could keep the rename and lose the content.
	file, err := openToSync(from)
	if err != nil {
		return err
	}
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return err
	}
	dir := filepath.Dir(to)
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	// The directory can exist without its binary if that was deleted by hand.
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	return os.Rename(filepath.Dir(from), dir)
}
