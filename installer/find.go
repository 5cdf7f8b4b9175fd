package installer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"

	"go.uber.org/zap"
)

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
	p, err := in.pinFor(dir)
	if err != nil {
		return Terraform{}, err
	}
	if v := parseVersion(planVersion); v != nil && p.strategy != exactly {
		p = p.only(v)
		p.origin += ", and the saved plan was written by " + v.String()
	}

	// A manager answers a loose pin from what it has installed, whatever else is on PATH.
	if p.isLoose() && p.behind == nil {
		for _, s := range p.own {
			if tf, ok := in.inStore(s, p); ok {
				return tf, nil
			}
		}
	}

	switch p.strategy {
	case unpinned, exactly, anyAllowed:
		if tf, ok := in.onMachine(ctx, p, dir); ok {
			return tf, nil
		}
	case minRequired:
		// Nothing older than the lower bound is allowed, so having that
		// version settles the question without the list of releases.
		if v := bound(p.constraints, "", "=", ">=", "~>"); p.allows(v) {
			if tf, ok := in.onMachine(ctx, p.only(v), dir); ok {
				return tf, nil
			}
		}
	}

	v, err := in.release(ctx, p)
	if err != nil && in.offline {
		return in.withoutList(ctx, p, dir)
	}
	if err != nil {
		if errors.Is(err, errNoList) {
			if tf, ok := in.onMachine(ctx, p, dir); ok {
				in.notifyf("%v; using %s, which is already here", err, tf.Version)
				return tf, nil
			}
		}
		return Terraform{}, err
	}
	if p.strategy != exactly {
		if tf, ok := in.onMachine(ctx, p.only(v), dir); ok {
			return tf, nil
		}
	}
	if in.offline {
		return Terraform{}, notInstalled(p)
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

// onMachine looks for a Terraform that p allows: on PATH, in the stores, and
// last behind version managers' shims, which cost a process to ask.
func (in *Installer) onMachine(ctx context.Context, p *pin, dir string) (Terraform, bool) {
	var shims []*binary
	for path := range pathBinaries("terraform") {
		b := in.inspect(path)
		if b.recordsOutput() {
			continue
		}
		if b.Kind == shim && p.strategy != unpinned {
			shims = append(shims, b)
			continue
		}
		if !b.Probed {
			in.probe(ctx, b)
		}
		if v := parseVersion(b.Version); b.Probed && !b.isSelf() && p.allows(v) {
			return b.terraform(v, p.origin+"; found on PATH"), true
		}
	}

	// Looking for the managers' stores takes some work, which most starts are spared.
	if tf, ok := in.inStore(in.home.store(), p); ok {
		return tf, true
	}
	for _, s := range managersStores(shims) {
		if tf, ok := in.inStore(s, p); ok {
			return tf, true
		}
	}

	// Under -chdir, managers disagree on which directory decides, so an answer
	// given here might not hold for the real command.
	if len(shims) > 0 && dir != in.physical(".") {
		return Terraform{}, false
	}
	for _, b := range shims {
		if v := in.probe(ctx, b); !b.isSelf() && p.allows(v) {
			return b.terraform(v, p.origin+"; found behind a version manager on PATH"), true
		}
	}
	return Terraform{}, false
}

// inStore returns the best version in s that p allows.
func (in *Installer) inStore(s store, p *pin) (Terraform, bool) {
	v := s.best(p)
	if v == nil {
		return Terraform{}, false
	}
	b := in.inspect(s.binary(v))
	return b.terraform(v, p.origin+"; found in "+s.name), !b.isSelf()
}
