// Package credentials gets new credentials, and keeps AWS keys alive under a running Terraform.
//
// New credentials come from TFMEND_REFRESH_COMMAND, which a [Refresher] runs. A [Session] holds one
// command's credentials. After an expiry, [Session.Renew] gives the environment for the next run of
// Terraform. A provider block does not name its AWS account, so keys for another one would apply the plan
// there. The session therefore asks STS whose keys the run began with, and refuses any others.
//
// A running process cannot be given a new environment. So [KeepAlive] takes the AWS keys out of Terraform's
// environment, and serves them on loopback as a container's credential endpoint does. The provider
// asks that server before each request, and so takes up new keys while the old ones still work. A script
// that reads the keys or a profile would notice the move, so keep-alive is on by default only where
// the [Configuration] has none: see [Refresher.WhyNoKeepAlive].
//
// The package also reads when a token expires, and knows a credential by its name.
package credentials

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/proc"
)

const (
	// The limit is longer on a terminal, where a person may have to sign in through a browser.
	refreshTimeout         = 30 * time.Second
	refreshTimeoutTerminal = 3 * time.Minute
	maxRefreshOutput       = 1 << 20
)

// Refresher runs TFMEND_REFRESH_COMMAND.
type Refresher struct {
	// Command is empty if none is set.
	Command string
	// Timeout is 0 for the default.
	Timeout time.Duration
	// Every and Off are TFMEND_REFRESH_EVERY. If neither is set, keep-alive is on where that is safe.
	Every time.Duration
	Off   bool
	Dir   string
	// Terminal is the user's stderr if a person is there to answer a prompt, and otherwise nil.
	Terminal *os.File
}

// Refresh runs the command, and returns the variables that it printed, as KEY=value.
func (r Refresher) Refresh(ctx context.Context, env config.Env) (config.Env, error) {
	text, err := r.run(ctx, env)
	var printed config.Env
	if err == nil {
		printed, err = parsePrinted(text)
	}
	if err != nil {
		return nil, fmt.Errorf("TFMEND_REFRESH_COMMAND %w", err)
	}
	return printed, nil
}

func (r Refresher) run(interrupt context.Context, env config.Env) (string, error) {
	limit := cmp.Or(r.Timeout, refreshTimeout)
	if r.Terminal != nil {
		limit = cmp.Or(r.Timeout, refreshTimeoutTerminal)
	}
	ctx, cancel := context.WithTimeout(interrupt, limit)
	defer cancel()

	cmd, stdout := proc.Shell(ctx, r.Command, r.Terminal != nil), &proc.Capped{Limit: maxRefreshOutput}
	cmd.Dir, cmd.Env, cmd.Stdout = r.Dir, withOwnFiles(env).With(cmd.Env...), stdout
	// Its stderr may hold a prompt, or a secret. A person gets it; a log does not.
	if r.Terminal != nil {
		cmd.Stdin, cmd.Stderr = os.Stdin, r.Terminal
	}
	cmd.WaitDelay = time.Second // for an agent that it starts and leaves holding stdout
	switch err := cmd.Run(); {
	case interrupt.Err() != nil:
		return "", errors.New("was interrupted")
	case ctx.Err() != nil:
		return "", fmt.Errorf("timed out after %s; TFMEND_REFRESH_TIMEOUT allows it longer", limit)
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return "", fmt.Errorf("failed (%w); run it by hand to see why, as its output may hold secrets", err)
	case stdout.Over:
		return "", fmt.Errorf("printed more than the limit of %d MiB", maxRefreshOutput>>20)
	}
	return stdout.Kept.String(), nil
}

// WhyNoKeepAlive returns nil if an apply of a configuration would keep its AWS keys alive, and otherwise
// the reason. It runs nothing, and asks nothing of AWS.
func (r Refresher) WhyNoKeepAlive(env config.Env, c Configuration) error {
	const turnOn = "; TFMEND_REFRESH_EVERY=10m turns it on anyway"
	if _, used := outerServer(env); used {
		return nil
	}
	switch err := whyNotServed(env, c); {
	case r.Command == "":
		return errors.New("TFMEND_REFRESH_COMMAND is not set")
	case r.Off:
		return errors.New("TFMEND_REFRESH_EVERY is off")
	case err != nil || r.Every > 0:
		return err
	case !c.AWS:
		return errors.New("the configuration does not use AWS")
	case env.Get(awsToken) == "":
		return errors.New("the AWS keys are not temporary")
	case c.program != "":
		return fmt.Errorf("%s runs a program, which may read the keys or a profile%s", c.program, turnOn)
	case env.Get("KUBE_CONFIG_PATH")+env.Get("KUBE_CONFIG_PATHS") != "":
		return errors.New("KUBE_CONFIG_PATH is set, and a kubeconfig may run a program that reads a profile" + turnOn)
	}
	if readers := c.TokenFileReaders(); len(readers) > 0 {
		return fmt.Errorf("%s reads a credential with file(), which a refresh may rewrite%s", readers[0], turnOn)
	}
	_, err := newTokenService(sharedFilesIn(env, r.Dir), c, false).client()
	return err
}

func whyNotServed(env config.Env, c Configuration) error {
	const risk = "and serving keys could change who Terraform acts as"
	for _, name := range otherSources {
		if env.Get(name) != "" {
			return fmt.Errorf("%s is set, %s", name, risk)
		}
	}
	if !HasAWSKeys(env) {
		return errors.New("the run did not begin with keys in its environment, " + risk)
	}
	if c.profile != "" {
		return fmt.Errorf("%s asks for a profile, %s", c.profile, risk)
	}
	if name := debugLog(env); name != "" {
		return fmt.Errorf("%s turns the debug log on, and Terraform would write served keys to it", name)
	}
	return nil
}
