package wrapper

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"github.com/mattn/go-shellwords"

	"tfmend/rules"
	"tfmend/wrapper/internal/output"
	"tfmend/wrapper/internal/proc"
)

const (
	// A person may have to sign in through a browser; a script has no such excuse.
	refreshTimeout         = 30 * time.Second
	refreshTimeoutTerminal = 3 * time.Minute
	maxRefreshOutput       = 1 << 20
)

// renew runs TFMEND_REFRESH_COMMAND after a credential error, and adds what it
// prints to the environment of all that follows.
func (r *run) renew(a *attempt) error {
	if r.settings.RefreshCommand == "" || !a.has(rules.CredentialExpiry) {
		return nil
	}
	r.noteStateLeft(a)
	r.console.Announce("%s", about(a.addresses(rules.CredentialExpiry), "credentials expired; running TFMEND_REFRESH_COMMAND"))
	text, err := r.runRefreshCommand()
	if err == nil {
		r.renewed, err = parseAssignments(text)
	}
	if err != nil {
		return fmt.Errorf("TFMEND_REFRESH_COMMAND %w", err)
	}
	for key, value := range r.renewed {
		r.env = r.env.with(key + "=" + value)
	}
	return nil
}

func (r *run) runRefreshCommand() (string, error) {
	_, stderr := r.console.Files()
	attended := output.IsTerminal(os.Stdin) && output.IsTerminal(stderr)
	limit, err := time.ParseDuration(r.settings.RefreshTimeout)
	if err != nil && attended {
		limit = refreshTimeoutTerminal
	} else if err != nil {
		limit = refreshTimeout
	}
	ctx, cancel := context.WithTimeout(r.supervisor.Context(), limit)
	defer cancel()

	cmd, stdout := proc.Shell(ctx, r.settings.RefreshCommand, attended), &capped{limit: maxRefreshOutput}
	cmd.Dir, cmd.Env, cmd.Stdout = r.dir, r.env.with(cmd.Env...), stdout
	// Its stderr may hold a prompt, or a secret. A person gets it; a log does not.
	if attended {
		cmd.Stdin, cmd.Stderr = os.Stdin, stderr
	}
	cmd.WaitDelay = time.Second // for an agent that it starts and leaves holding stdout
	switch err := cmd.Run(); {
	case r.supervisor.Interrupted():
		return "", errors.New("was interrupted")
	case ctx.Err() != nil:
		return "", fmt.Errorf("timed out after %s; TFMEND_REFRESH_TIMEOUT allows it longer", limit)
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return "", fmt.Errorf("failed (%w); run it by hand to see why, as its output may hold secrets", err)
	case stdout.over:
		return "", fmt.Errorf("printed more than the limit of %d MiB", maxRefreshOutput>>20)
	}
	return stdout.buf.String(), nil
}

// parseAssignments reads KEY=value lines. A value in quotes is read as a shell
// reads it, and any other as it stands: dotenv libraries expand a "$" in it,
// which would spoil a password. Its errors never quote the text.
func parseAssignments(text string) (map[string]string, error) {
	assignment := regexp.MustCompile(`^(?:export\s+)?([A-Za-z_][\w-]*)=([^\x00]*)$`)
	values := map[string]string{}
	for i, line := range strings.Split(strings.TrimPrefix(text, "\ufeff"), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		m := assignment.FindStringSubmatch(line)
		if m == nil {
			return nil, fmt.Errorf("printed something that is not KEY=value, on line %d; send its other output to stderr or /dev/null", i+1)
		}
		key, value := m[1], m[2]
		if strings.HasPrefix(value, `"`) || strings.HasPrefix(value, "'") {
			words, err := shellwords.Parse(value)
			if err != nil || len(words) > 1 && !strings.HasPrefix(words[1], "#") {
				return nil, fmt.Errorf("printed a value with unbalanced quotes, on line %d", i+1)
			}
			value = strings.Join(words[:min(len(words), 1)], "")
		}
		values[key] = value
	}
	return values, nil
}
