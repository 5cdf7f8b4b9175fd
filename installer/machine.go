package installer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-version"
	"go.uber.org/zap"
)

// A machine looks among the binaries that are already here. It makes no network call.
type machine struct {
	start  string // the working directory at New; relative paths start here
	home   home
	notify func(string)
	log    *zap.Logger
}

// abs anchors a path at the starting directory. An empty path stays empty.
func (m *machine) abs(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(m.start, path)
}

// physical returns the directory that Terraform is in after changing to dir.
// Links are resolved before "..", which filepath.Join would cancel lexically.
func (m *machine) physical(dir string) string {
	if !filepath.IsAbs(dir) && m.start != "" {
		dir = m.start + string(filepath.Separator) + dir
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		return resolved
	}
	return filepath.Clean(dir)
}

func (m *machine) notifyf(format string, args ...any) {
	m.notify(fmt.Sprintf(format, args...))
}

// settle returns the Terraform that answers p whatever has been released, if there is one.
func (m *machine) settle(ctx context.Context, p *pin, dir string) (Terraform, bool) {
	// A manager answers a loose pin from what it has installed, whatever else is on PATH.
	if p.isLoose() && p.behind == nil {
		if tf, ok := m.inStores(p, p.own...); ok {
			return tf, true
		}
	}
	switch p.strategy {
	case unpinned, exactly, anyAllowed:
		return m.look(ctx, p, dir)
	case minRequired:
		// Nothing older than the lower bound is allowed, so having that version settles it.
		if v := bound(p.constraints, "", "=", ">=", "~>"); p.allows(v) {
			return m.look(ctx, p.only(v), dir)
		}
	}
	return Terraform{}, false
}

// look returns a Terraform that p allows: on PATH, in the stores, and
// last behind version managers' shims, which cost a process to ask.
func (m *machine) look(ctx context.Context, p *pin, dir string) (Terraform, bool) {
	var (
		shims   []*binary
		targets []string // of the shims
	)
	for path := range pathBinaries("terraform") {
		b := m.inspect(path)
		if b.recordsOutput() {
			continue
		}
		if b.Kind == shim && p.strategy != unpinned {
			shims, targets = append(shims, b), append(targets, b.target)
			continue
		}
		if !b.Probed {
			m.probe(ctx, b)
		}
		if v := parseVersion(b.Version); b.Probed && !b.isSelf() && p.allows(v) {
			return b.terraform(v, p.origin+"; found on PATH"), true
		}
	}

	// Looking for the managers' stores takes some work, which most starts are spared.
	if tf, ok := m.inStores(p, m.home.store()); ok {
		return tf, true
	}
	if tf, ok := m.inStores(p, managersStores(targets)...); ok {
		return tf, true
	}

	// Under -chdir, managers disagree on which directory decides, so an answer
	// given here might not hold for the real command.
	if len(shims) > 0 && dir != m.physical(".") {
		return Terraform{}, false
	}
	for _, b := range shims {
		if v := m.probe(ctx, b); !b.isSelf() && p.allows(v) {
			return b.terraform(v, p.origin+"; found behind a version manager on PATH"), true
		}
	}
	return Terraform{}, false
}

// inStores returns the best version that p allows in the first store that has any.
func (m *machine) inStores(p *pin, stores ...store) (Terraform, bool) {
	for _, s := range stores {
		if v := p.bestIn(s); v != nil {
			if b := m.inspect(s.binary(v)); !b.isSelf() {
				return b.terraform(v, p.origin+"; found in "+s.name), true
			}
		}
	}
	return Terraform{}, false
}

// inspect identifies the executable at path without running it. For a CI
// action's wrapper, it returns the binary behind that.
func (m *machine) inspect(path string) *binary {
	b := m.identify(path)
	if wrapped := b.wrapped(); wrapped != "" {
		return m.identify(wrapped)
	}
	return b
}

func (m *machine) identify(path string) *binary {
	b := &binary{Kind: other, path: path, target: path}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		b.target = target
	}
	info, err := os.Stat(path)
	if err != nil {
		return b
	}
	if isThisExecutable(path) {
		b.Kind, b.Probed = self, true
		return b
	}
	b.Stamp = fmt.Sprintf("%s %d %d", b.target, info.Size(), info.ModTime().UnixNano())

	cached := binary{path: path, target: b.target}
	if m.home.readCache("binary", path, &cached) && cached.Stamp == b.Stamp {
		return &cached
	}
	b.Kind = classify(path, b.target)
	b.Probed = b.Kind == self
	m.remember("binary", path, b)
	return b
}

// wrapsTfmend reports whether path is setup-terraform's wrapper, and has been set
// to run tfmend, as tfmend's own action does.
func (m *machine) wrapsTfmend(path string) bool {
	return m.identify(path).wrapped() != "" &&
		m.identify(filepath.Join(os.Getenv("TERRAFORM_CLI_PATH"), "terraform-bin")).Kind == self
}

// probe asks b for its version, records what will stay true, and returns the
// version, or nil.
func (m *machine) probe(ctx context.Context, b *binary) *version.Version {
	v, err := askVersion(ctx, b.path)
	m.log.Debug("probed", zap.String("path", b.path), zap.Stringer("version", v), zap.Error(err))
	switch {
	case errors.Is(err, errIsSelf):
		b.Kind = self
	case b.Kind == shim:
		// Its answer holds for this directory only.
		if err != nil {
			return nil
		}
	case err == nil:
		b.Version = v.String()
	case errors.Is(err, errNoVersion):
		// Asking again would get the same silence. It can still serve where nothing is pinned.
	default:
		// The probe failed for a reason that may pass.
		if ctx.Err() == nil {
			m.notifyf("passing over %s: %v", b.path, err)
		}
		return nil
	}
	b.Probed = true
	m.remember("binary", b.path, b)
	return v
}

// remember caches value if it can: without a cache tfmend is only slower.
func (m *machine) remember(topic, subject string, value any) {
	if err := m.home.writeCache(topic, subject, value); err != nil {
		m.log.Debug("cannot write the cache", zap.Error(err))
	}
}
