// Package credentials runs the refresh command, keeps credentials fresh during a
// run, reads when a token runs out, and knows a credential by its name.
package credentials

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"tfmend/wrapper/internal/cmdline"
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
	// Every is TFMEND_REFRESH_EVERY. It is 0 if keep-alive is off.
	Every time.Duration
	Dir   string
	// Terminal is the user's stderr if a person is there to answer a prompt, and otherwise nil.
	Terminal *os.File
}

// Refresh runs the command, and returns the variables that it printed, as KEY=value.
func (r Refresher) Refresh(ctx context.Context, env cmdline.Env) (cmdline.Env, error) {
	text, err := r.run(ctx, env)
	var values map[string]string
	if err == nil {
		values, err = parsePrinted(text)
	}
	if err != nil {
		return nil, fmt.Errorf("TFMEND_REFRESH_COMMAND %w", err)
	}
	var renewed cmdline.Env
	for key, value := range values {
		renewed = append(renewed, key+"="+value)
	}
	return renewed, nil
}

func (r Refresher) run(interrupt context.Context, env cmdline.Env) (string, error) {
	limit := cmp.Or(r.Timeout, refreshTimeout)
	if r.Terminal != nil {
		limit = cmp.Or(r.Timeout, refreshTimeoutTerminal)
	}
	ctx, cancel := context.WithTimeout(interrupt, limit)
	defer cancel()

	cmd, stdout := proc.Shell(ctx, r.Command, r.Terminal != nil), &proc.Capped{Limit: maxRefreshOutput}
	cmd.Dir, cmd.Env, cmd.Stdout = r.Dir, env.With(cmd.Env...), stdout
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
