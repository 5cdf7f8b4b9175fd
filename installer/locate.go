package installer

import (
	"context"
	"errors"
	"fmt"
)

// ErrNotInstalled is the error for a pin that nothing on the machine fits.
var ErrNotInstalled = errors.New("this machine has no such Terraform yet")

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

// withoutList stands in for the list of releases when there is to be no network call.
func (in *Installer) withoutList(ctx context.Context, p *pin, dir string) (Terraform, error) {
	tf, ok := in.onMachine(ctx, p, dir)
	if !ok {
		return tf, notInstalled(p)
	}
	tf.Why += "; the next command looks at the list of releases, and may choose another"
	return tf, nil
}

func notInstalled(p *pin) error {
	return fmt.Errorf("%s, and %w; the next command installs it, as does `terraform mend install`",
		p.origin, ErrNotInstalled)
}
