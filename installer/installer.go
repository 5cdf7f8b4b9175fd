// Package installer gives a directory the Terraform that it asks for. [Installer.Find] does that in
// three steps.
//
// First it finds the pin: the setting that asks for a version. People bring their pins from tfenv, tenv,
// asdf, mise and tfswitch, so each manager's variables and files are read, in the one order that
// sources.go gives. A pin comes with a checkout, so only a version is ever taken from it.
//
// Then it looks on the machine: on PATH, in TFMEND_HOME, and among the versions that those managers
// have installed. tfmend is itself called terraform, so it must pass over its own copies and the
// scripts that call them; probe.go says how.
//
// Only then does it download. hc-install checks the signature and the checksum, and the new binary
// must report the wanted version before one rename puts it in TFMEND_HOME.
//
// Find runs before every command, even fmt. So what it learns of a binary is cached, and after the first
// run it reads only a few small files: it starts no process and makes no network call.
package installer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/hashicorp/go-version"
	"go.uber.org/zap"
)

// Config holds the raw values of the settings. An empty one means the default.
// The version managers' variables are read from the environment.
type Config struct {
	Terraform string // TFMEND_TERRAFORM
	Version   string // TFMEND_VERSION
	Home      string // TFMEND_HOME
	Mirror    string // TFMEND_MIRROR
	MirrorKey string // TFMEND_MIRROR_KEY

	// Notify receives one-line announcements and warnings. It may be nil.
	Notify func(message string)
	// Progress is a terminal on which to draw download progress, or nil.
	Progress io.Writer
	// Log may be nil.
	Log *zap.Logger
}

// ErrNotInstalled is the error for a pin that nothing on the machine fits.
var ErrNotInstalled = errors.New("this machine has no such Terraform yet")

// Installer finds and installs Terraform.
type Installer struct {
	machine
	terraform string // TFMEND_TERRAFORM, absolute
	ownPin    *pin   // TFMEND_VERSION, or nil
	mirror    mirror
	offline   bool // the mirror is not to be asked
	progress  io.Writer
}

// New checks the settings. It opens none of the files that they name.
func New(cfg Config) (*Installer, error) {
	// Without a working directory, paths stay relative and Terraform gets to
	// report the problem in its own words.
	start, _ := os.Getwd()
	in := &Installer{machine: machine{start: start, notify: cfg.Notify, log: cfg.Log}, progress: cfg.Progress}
	if in.notify == nil {
		in.notify = func(string) {}
	}
	if in.log == nil {
		in.log = zap.NewNop()
	}
	in.terraform = in.abs(cfg.Terraform)

	in.home = home(in.abs(cfg.Home))
	if in.home == "" {
		if cache, err := os.UserCacheDir(); err == nil {
			in.home = home(filepath.Join(cache, "tfmend"))
		}
	}

	var err error
	if in.mirror, err = chooseMirror(cfg.Mirror); err != nil {
		return nil, err
	}
	in.mirror.keyFile = in.abs(cfg.MirrorKey)

	if strings.TrimSpace(cfg.Version) != "" {
		if in.ownPin, err = parsePin(cfg.Version, "TFMEND_VERSION"); err != nil {
			return nil, err
		}
	}
	return in, nil
}

// Find returns the Terraform for dir, the directory after -chdir, and installs
// it if the machine has none that fits. planVersion is the version that wrote
// the saved plan in use, or empty.
func (in *Installer) Find(ctx context.Context, dir, planVersion string) (Terraform, error) {
	tf, err := in.find(ctx, in.physical(dir), planVersion)
	// An interrupted probe passes over a binary that might have been the one.
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return Terraform{}, err
	}
	in.log.Debug("chose Terraform",
		zap.String("path", tf.Path), zap.String("version", tf.Version), zap.String("why", tf.Why))
	return tf, nil
}

func (in *Installer) find(ctx context.Context, dir, planVersion string) (Terraform, error) {
	if in.terraform != "" {
		return in.named()
	}
	p, err := newSearch(dir).pin(in.ownPin)
	if err != nil {
		return Terraform{}, err
	}
	if v := parseVersion(planVersion); v != nil && p.strategy != exactly {
		p = p.only(v)
		p.origin += ", and the saved plan was written by " + v.String()
	}
	if tf, ok := in.settle(ctx, p, dir); ok {
		return tf, nil
	}

	v, err := in.release(ctx, p)
	switch {
	case errors.Is(err, errNoList):
		// Without the list, any match will do.
		if tf, ok := in.look(ctx, p, dir); ok {
			if in.offline {
				tf.Why += "; the next command looks at the list of releases, and may choose another"
			} else {
				in.notifyf("%v; using %s, which is already here", err, tf.Version)
			}
			return tf, nil
		}
	case err == nil && p.strategy != exactly:
		if tf, ok := in.look(ctx, p.only(v), dir); ok {
			return tf, nil
		}
	}
	switch {
	case in.offline:
		return Terraform{}, fmt.Errorf("%s, and %w; the next command installs it, as does `terraform mend install`",
			p.origin, ErrNotInstalled)
	case err != nil:
		return Terraform{}, err
	}
	return in.install(ctx, p, v)
}

// named returns the binary in TFMEND_TERRAFORM. It is never asked for its
// version: it may be OpenTofu, and it outranks every pin anyway.
func (in *Installer) named() (Terraform, error) {
	const advice = "set it to the path of a real Terraform, or unset it"
	path, err := exec.LookPath(in.terraform)
	if err != nil {
		return Terraform{}, fmt.Errorf("TFMEND_TERRAFORM: cannot run %q: %w; %s",
			in.terraform, errors.Unwrap(err), advice)
	}
	b := in.inspect(path)
	if b.isSelf() {
		return Terraform{}, fmt.Errorf("TFMEND_TERRAFORM: %q is tfmend itself, or leads back to it; %s", path, advice)
	}
	return b.terraform(nil, fmt.Sprintf("TFMEND_TERRAFORM names %q", path)), nil
}

// Locate is [Installer.Find] without the network. Where a pin calls for the list
// of releases and the last answer has expired, it goes by what is on the machine.
func (in *Installer) Locate(ctx context.Context, dir string) (Terraform, error) {
	offline := *in
	offline.offline = true
	return offline.Find(ctx, dir, "")
}

// Describe is [Installer.Locate], and also asks for a version that choosing did
// not need. Version stays empty if the binary does not tell.
func (in *Installer) Describe(ctx context.Context, dir string) (Terraform, error) {
	tf, err := in.Locate(ctx, dir)
	if err != nil || tf.Version != "" {
		return tf, err
	}
	v, err := askVersion(ctx, tf.Path)
	if errors.Is(err, errIsSelf) {
		return Terraform{}, fmt.Errorf("%s, which leads back to tfmend; name a real Terraform", tf.Why)
	}
	if v != nil {
		tf.Version = v.String()
	}
	return tf, nil
}

// Candidate is a terraform on PATH.
type Candidate struct {
	Path string
	// Version is empty for tfmend, a version manager, or a program that does not tell.
	Version string
	// Self is set for tfmend: a copy, a link, or a script that calls it.
	Self bool
}

// OnPath lists every terraform on PATH, in order.
func (in *Installer) OnPath() []Candidate {
	var all []Candidate
	for path := range pathBinaries("terraform") {
		b := in.inspect(path)
		if !b.Probed {
			in.probe(context.Background(), b)
		}
		all = append(all, Candidate{Path: path, Version: b.Version, Self: b.isSelf() || in.wrapsTfmend(path)})
	}
	return all
}

// Install puts a release in TFMEND_HOME, even if the machine has it elsewhere.
// want is a version, constraint or keyword; empty means the pin of dir.
func (in *Installer) Install(ctx context.Context, dir, want string) (_ Terraform, err error) {
	p := in.ownPin
	if want != "" {
		if p, err = parsePin(want, "the command line"); err != nil {
			return Terraform{}, err
		}
	}
	if p, err = newSearch(in.physical(dir)).pin(p); err != nil {
		return Terraform{}, err
	}
	v, err := in.release(ctx, p)
	if err != nil {
		return Terraform{}, err
	}
	return in.install(ctx, p, v)
}

// List returns the versions in TFMEND_HOME, newest first.
func (in *Installer) List() ([]Terraform, error) {
	s := in.home.store()
	versions, err := s.versions()
	if err != nil {
		return nil, fmt.Errorf("listing TFMEND_HOME: %w", err)
	}
	all := make([]Terraform, len(versions))
	for i, v := range versions {
		all[i] = Terraform{Path: s.binary(v), Version: v.String(), Why: "installed in " + s.name}
	}
	return all, nil
}

// Uninstall removes one version from TFMEND_HOME.
func (in *Installer) Uninstall(version string) error {
	v := parseVersion(version)
	if v == nil {
		return fmt.Errorf("%q is not a whole version, such as 1.13.5", version)
	}
	s := in.home.store()
	if !s.has(v) {
		return fmt.Errorf("version %s is not installed in %s; `terraform mend list` shows what is", v, s.name)
	}
	return in.home.withStaging(context.Background(), in.notify, func(staging string) error {
		// Moving it out first means that no one sees half a version.
		return os.Rename(filepath.Dir(s.binary(v)), filepath.Join(staging, "removed"))
	})
}

// install makes sure that the home holds v, which p asked for.
func (in *Installer) install(ctx context.Context, p *pin, v *version.Version) (Terraform, error) {
	s := in.home.store()
	if !s.has(v) {
		err := in.home.withStaging(ctx, in.notify, func(staging string) error {
			if s.has(v) {
				return nil // the previous holder of the lock installed it
			}
			if in.mirror.unusable != nil {
				return in.mirror.unusable
			}
			in.notifyf("installing Terraform %s from %s", v, in.mirror.url)
			unpacked, err := download(ctx, in.mirror, v, staging, in.progress, in.log)
			if err != nil {
				return err
			}
			if err := checkRelease(ctx, unpacked, v); err != nil {
				return err
			}
			return publish(unpacked, s.binary(v))
		})
		if err != nil {
			return Terraform{}, fmt.Errorf("cannot install Terraform %s (%s): %w", v, p.origin, err)
		}
	}
	b := in.inspect(s.binary(v))
	if b.isSelf() {
		return Terraform{}, fmt.Errorf("%s leads back to tfmend; run `terraform mend uninstall %s`", b.path, v)
	}
	return b.terraform(v, p.origin+"; installed in "+s.name), nil
}

const (
	answerLifetime = 24 * time.Hour
	// outageBackoff spares each command the wait for a mirror that is down.
	outageBackoff = time.Hour
)

var errNoList = errors.New("cannot list Terraform releases")

// An answer is the release that a pin last resolved to. Keeping answers, and
// not the list, saves parsing hundreds of versions before every command.
type answer struct {
	Version string    `json:"version"`
	Expires time.Time `json:"expires"`
}

// release returns the published version that p asks for.
func (in *Installer) release(ctx context.Context, p *pin) (*version.Version, error) {
	if p.strategy == exactly {
		return p.exact, nil
	}
	question := fmt.Sprint(in.mirror.url, p.strategy, p.constraints, p.pattern)
	if p.prereleases || p.behind != nil {
		question += fmt.Sprint(p.prereleases, p.behind)
	}
	keep := func(v *version.Version, lifetime time.Duration) {
		in.remember("release", question, answer{v.String(), time.Now().UTC().Add(lifetime)})
	}

	var last answer
	if !in.home.readCache("release", question, &last) {
		last = answer{}
	}
	known := parseVersion(last.Version)
	// An expiry too far ahead was written under a wrong clock.
	if left := time.Until(last.Expires); known != nil && left > 0 && left <= answerLifetime {
		return known, nil
	}

	if in.offline {
		return nil, errNoList
	}

	published, err := listReleases(ctx, in.mirror)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil && known != nil:
		in.notifyf("%v: %v; using %s, the last answer", errNoList, err, known)
		keep(known, outageBackoff)
		return known, nil
	case err != nil:
		return nil, fmt.Errorf("%w (%s): %w", errNoList, p.origin, err)
	}

	v := p.best(published)
	// A prerelease is only downloaded for a pin that spells one out.
	if v == nil ||
		v.Prerelease() != "" && !p.prereleases && p.pattern == nil && (p.fromModule || p.constraints == nil) {
		return nil, fmt.Errorf("%s, but no release at %s matches", p.origin, in.mirror.url)
	}
	keep(v, answerLifetime)
	return v, nil
}
