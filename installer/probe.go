package installer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-version"
	"go.uber.org/zap"

	"tfmend/internal/lazy"
)

// probeTimeout allows for a virus scanner's first scan of a 130 MB binary.
const probeTimeout = 30 * time.Second

var (
	errIsSelf    = errors.New("it runs tfmend")
	errNoVersion = errors.New("it did not print a Terraform version")
)

// probe asks b for its version, records what will stay true, and returns the
// version, or nil.
func (in *Installer) probe(ctx context.Context, b *binary) *version.Version {
	v, err := askVersion(ctx, b.path)
	in.log.Debug("probed", zap.String("path", b.path), zap.Stringer("version", v), zap.Error(err))
	switch {
	case errors.Is(err, errIsSelf):
		b.Kind = self
	case err == nil && b.Kind != shim:
		b.Version = v.String()
	case err == nil:
	case errors.Is(err, errNoVersion) && b.Kind != shim:
		// Asking again would get the same silence. It can still serve where
		// nothing is pinned.
	default:
		// The probe failed for a reason that may pass, or the binary is a shim with no version for this directory.
		if b.Kind != shim && ctx.Err() == nil {
			in.notifyf("passing over %s: %v", b.path, err)
		}
		return nil
	}
	b.Probed = true
	in.remember(b)
	return v
}

// versionLine matches both forms of the answer, after any banner that a script prints first.
// Terraform before 0.13 ignores -json.
var versionLine = lazy.Regexp(`(?m)(?:"terraform_version":\s*"|^Terraform )([^"\s]+)`)

// askVersion runs the program at path. terraform-exec's Version is not used, as it cannot pass probeFlag.
func askVersion(ctx context.Context, path string) (*version.Version, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, probeTimeout, fmt.Errorf("it gave no version within %s", probeTimeout))
	defer cancel()
	out, err := runProbe(ctx, path)
	if bytes.Contains(out, []byte(probeAnswer)) {
		return nil, errIsSelf
	}
	for _, found := range versionLine().FindAllSubmatch(out, -1) {
		if v := parseVersion(string(found[1])); v != nil {
			return v, nil
		}
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || !exit.Exited()) {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return nil, errNoVersion
}

func runProbe(ctx context.Context, path string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, path, "version", "-json", probeFlag)
	cmd.Env = append(
		slices.DeleteFunc(os.Environ(), func(pair string) bool {
			return strings.HasPrefix(pair, "TF_CLI_ARGS") || strings.HasPrefix(pair, "TF_LOG")
		}),
		"CHECKPOINT_DISABLE=1",
		// A wrapper must not record the answer among a GitHub job's outputs.
		"GITHUB_OUTPUT="+os.DevNull,
		// A question must not make a version manager download anything.
		"TFENV_AUTO_INSTALL=false",
		"TENV_AUTO_INSTALL=false",
		"MISE_NOT_FOUND_AUTO_INSTALL=false",
		"MISE_EXEC_AUTO_INSTALL=false",
		"AQUA_DISABLE_LAZY_INSTALL=true",
	)
	var out head
	cmd.Stdout = &out
	// A script's children can hold the pipe open after it has ended.
	cmd.WaitDelay = time.Second
	err := cmd.Run()
	return out, err
}

// head keeps the start of a stream, so that endless output costs no memory.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	const limit = 64 << 10
	*h = append(*h, p[:min(len(p), limit-len(*h))]...)
	return len(p), nil
}
