package installer

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-version"
)

// Install puts a release in TFMEND_HOME, even if the machine has it elsewhere.
// want is a version, constraint or keyword; empty means the pin of dir.
func (in *Installer) Install(ctx context.Context, dir, want string) (Terraform, error) {
	p, err := in.requested(in.physical(dir), want)
	if err != nil {
		return Terraform{}, err
	}
	v, err := in.release(ctx, p)
	if err != nil {
		return Terraform{}, err
	}
	return in.install(ctx, p, v)
}

func (in *Installer) requested(dir, want string) (*pin, error) {
	if want == "" {
		return in.pinFor(dir)
	}
	p, err := parsePin(want, "the command line")
	if err != nil {
		return nil, err
	}
	return newSearch(dir).complete(p), nil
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
	if in.home == "" || !s.has(v) {
		return fmt.Errorf("version %s is not installed in %s; `terraform mend list` shows what is", v, s.name)
	}
	return in.withStaging(context.Background(), func(staging string) error {
		// Moving it out first means that no one sees half a version.
		return os.Rename(filepath.Dir(s.binary(v)), filepath.Join(staging, "removed"))
	})
}

// install makes sure that the home holds v, which p asked for.
func (in *Installer) install(ctx context.Context, p *pin, v *version.Version) (Terraform, error) {
	s := in.home.store()
	if in.home == "" || !s.has(v) {
		err := in.withStaging(ctx, func(staging string) error {
			if s.has(v) {
				return nil // the previous holder of the lock installed it
			}
			if in.mirror.unusable != nil {
				return in.mirror.unusable
			}
			in.notifyf("installing Terraform %s from %s", v, in.mirror.url)
			archive, err := in.mirror.archive(ctx, v, in.progress)
			if err != nil {
				return err
			}
			return unpack(ctx, archive, v, staging, filepath.Dir(s.binary(v)))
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
