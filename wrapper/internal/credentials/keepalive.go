package credentials

import (
	"context"
	"errors"
	"fmt"
	"time"

	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/report"
)

// KeepAlive renews a session's credentials in the background if it may, and otherwise says when its AWS keys expire.
type KeepAlive struct {
	Mode Mode
	// Observe is TFMEND_OBSERVE. The command is not run, and the user is told where keep-alive would have helped.
	Observe    bool
	Supervisor *proc.Supervisor
	Report     *report.Reporter
	// File writes a private file that lasts until the command ends, and returns its path.
	File func(name string, data []byte) (string, error)

	renewer
	// The work outlasts an interrupt, after which Terraform still has to save its state. running
	// ends with the run, and background once a refresh that is under way has had its time.
	running, background context.Context
}

// Mode says when a command is kept alive.
type Mode int

const (
	// OnRequest is only if TFMEND_REFRESH_EVERY gives an interval.
	OnRequest Mode = iota
	// FilesOnly is the same, but no keys are served.
	FilesOnly
	// WhereSafe is also by default, unless [Refresher.WhyNoKeepAlive] gives a reason.
	WhereSafe
	// Always is for `mend exec`.
	Always
)

// lastRefreshGrace is how long the end of a run waits for a refresh that is under
// way. Killing `get-token >file` at once would leave the file empty.
const lastRefreshGrace = 5 * time.Second

// Start returns the environment for Terraform, and a function that ends the refreshes and the server.
func (k *KeepAlive) Start(ctx context.Context, s *Session) (env config.Env, stop func()) {
	background, kill := context.WithCancel(context.WithoutCancel(ctx))
	running, end := context.WithCancel(background)
	k.running, k.background, env = running, background, s.env
	k.renewer = renewer{Session: s, report: k.Report, observe: k.Observe}
	k.requested = k.refresher.Every > 0 || k.Mode == Always
	if k.Mode == WhereSafe || k.requested {
		k.why, k.polls = k.refresher.WhyNoKeepAlive(env, k.config), k.config.AWS && !k.refresher.Off
	}
	_, nested := outerServer(env)
	switch {
	case k.Observe || k.refresher.Off || nested && k.Mode == Always:
	case k.requested:
		k.startOnRequest(ctx, !nested && k.Mode != FilesOnly)
	case k.Mode == WhereSafe && !nested:
		k.startByDefault(ctx)
	}

	ended := make(chan struct{})
	go func() {
		defer close(ended)
		k.serveFirstKeys()
		k.run(running, background)
	}()
	return k.server.cover(env), func() {
		end()
		defer kill()
		defer time.AfterFunc(lastRefreshGrace, kill).Stop()
		<-ended
		if k.Observe && k.polls {
			// The run may have failed before the next check was due.
			last, cancel := context.WithTimeout(background, stsPatience)
			defer cancel()
			k.check(last, last, false)
		}
		k.locked(k.server.close)
	}
}

// startOnRequest runs the refresh command before Terraform starts, so that a broken one shows at once.
func (k *KeepAlive) startOnRequest(ctx context.Context, mayServe bool) {
	printed, err := k.refresh(ctx, false)
	// A command that failed may print keys next time, and temporary keys will need that.
	if mayServe && (HasAWSKeys(printed) || err != nil && k.keys.Token != "") {
		if k.why = k.whyNotOnRequest(ctx); k.why == nil {
			k.why = k.startServer()
		}
		if k.why != nil && ctx.Err() == nil {
			k.Report.Warn("keep-alive serves no AWS keys: %v", k.why)
		}
	}
	k.take(ctx, printed, err)
	if k.Mode == Always && k.server != nil && k.stillExpired(ctx) {
		// Expired keys are better left in the environment, where each tfmend that the program starts can replace them.
		k.server.close()
		k.server = nil
	}
}

// whyNotOnRequest returns the reason that keys cannot be served even though the user has asked, or nil.
func (k *KeepAlive) whyNotOnRequest(ctx context.Context) error {
	if err := whyNotServed(k.env, k.config); err != nil {
		return err
	}
	// Any other profile that has been hidden is an error, but this one would be taken for empty.
	if k.Mode == Always && !signInOf(withoutKeys(k.env), k.refresher.Dir).ambient {
		return errors.New("the default profile has credentials, and a program that names it would get other keys")
	}
	if _, err := k.account.began(ctx); err != nil && !errors.Is(err, errExpired) {
		return fmt.Errorf("cannot tell whose keys the run began with: %w", err)
	}
	return nil
}

// startByDefault serves the keys that the run has, and does not wait for STS. The server holds its first
// clients instead, which Terraform takes a while to start.
func (k *KeepAlive) startByDefault(ctx context.Context) {
	if k.why == nil {
		k.why = k.startServer()
	}
	switch end := k.keys.Expires; {
	case k.why != nil:
		k.Report.Log.Info("no keep-alive: " + k.why.Error())
	case !end.IsZero() && time.Now().After(end) && k.stillExpired(ctx):
		k.replaceExpired(ctx, false) // while the terminal is still free for a sign-in
	}
}

// startServer moves the session's keys from Terraform's environment to a server.
func (k *KeepAlive) startServer() error {
	variables, err := hideProfiles(k.env, k.refresher.Dir, k.File)
	if err != nil {
		return err
	}
	k.server, err = startKeyServer(k.Supervisor, k.keys, func() bool { return k.check(k.running, k.background, false) })
	if err == nil {
		k.server.variables = variables
	}
	return err
}

// serveFirstKeys lets the server's clients go on, with new keys if the run began with expired ones.
func (k *KeepAlive) serveFirstKeys() {
	// This first question to STS also learns the account, while the keys may still work.
	expired := k.Mode != FilesOnly && k.account.beganExpired(k.running)
	k.mu.Lock()
	defer k.mu.Unlock()
	if expired && k.why == nil && k.stillExpired(k.running) {
		k.replaceExpired(k.background, true)
	}
	k.server.set(k.keys)
}
