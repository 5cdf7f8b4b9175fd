package credentials

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/proc"
)

const (
	// By default, keys that state no end are refreshed after firstRefresh, and then after each laterRefresh.
	// The shortest session that AWS gives lasts 15 minutes, and the run's first one has lost some of that.
	firstRefresh, laterRefresh = 5 * time.Minute, 10 * time.Minute
	// shortestWait spaces out the refreshes of a command that keeps printing keys near their end.
	shortestWait = 2 * time.Second
	// checkInterval is how often STS is asked whether the keys still work. The provider retries an expired
	// session in silence, with pauses that double, so each second of delay here costs two.
	checkInterval = 20 * time.Second
	// lastRefreshGrace is how long the end of a run waits for a refresh that is under
	// way. Killing `get-token >file` at once would leave the file empty.
	lastRefreshGrace = 5 * time.Second
)

// KeepAlive renews a session's credentials in the background if it may, and otherwise says when its AWS keys expire.
type KeepAlive struct {
	*Session
	Mode Mode
	// Observe is TFMEND_OBSERVE. The command is not run, and Observed is told where keep-alive would have helped.
	Observe    bool
	Supervisor *proc.Supervisor
	// File writes a private file that lasts until the command ends, and returns its path.
	File func(name string, data []byte) (string, error)
	// Announce and Warn tell the user, and Log the log. Renewed is called each time that
	// new keys are served. All are called from other goroutines too.
	Announce, Warn func(format string, args ...any)
	Observed, Log  func(text string)
	Renewed        func()

	// asked is how a nested tfmend has the keys checked at once. The session's lock guards the other fields.
	asked chan struct{}
	// why is the reason that the keys are not being kept alive, or that the last refresh did not help.
	why error
	// printedKeys is set once the command has printed keys. keyless is set if it has run by default, and never has.
	printedKeys, keyless bool
	// expiryReported is set once the user has been told that the session has expired.
	expiryReported bool
	warned         []string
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

// Start returns the environment for Terraform, and a function that ends the refreshes and the server.
func (k *KeepAlive) Start(ctx context.Context) (env config.Env, stop func()) {
	env, k.asked = k.env, make(chan struct{}, 1)
	if k.Mode == WhereSafe || k.requested() {
		k.why = k.refresher.WhyNoKeepAlive(env, k.config)
	}
	_, nested := outerServer(env)
	switch {
	case k.Observe || k.refresher.Off || nested && k.Mode == Always:
	case k.requested():
		k.startOnRequest(ctx, !nested && k.Mode != FilesOnly)
	case k.Mode == WhereSafe && !nested:
		k.startByDefault(ctx)
	}
	env = k.server.cover(env)

	// The work outlasts an interrupt, after which Terraform still has to save its state.
	background, kill := context.WithCancel(context.WithoutCancel(ctx))
	running, end := context.WithCancel(background)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		k.run(running, background)
	}()
	return env, func() {
		end()
		defer time.AfterFunc(lastRefreshGrace, kill).Stop()
		<-ended
		if k.Observe && k.checks() {
			// The run may have failed before the next check was due.
			last, cancel := context.WithTimeout(background, stsPatience)
			defer cancel()
			k.check(last, last, false)
		}
		kill()
		k.mu.Lock()
		defer k.mu.Unlock()
		if k.server != nil {
			k.server.close()
		}
	}
}

// requested reports whether the user has asked for keep-alive. Then it may delay the start, prompt and warn.
func (k *KeepAlive) requested() bool { return k.refresher.Every > 0 || k.Mode == Always }

// checks reports whether STS is asked from time to time about the session's keys.
func (k *KeepAlive) checks() bool {
	return k.config.AWS && !k.refresher.Off && (k.Mode == WhereSafe || k.requested())
}

// startOnRequest runs the refresh command before Terraform starts, so that a broken one shows at once.
func (k *KeepAlive) startOnRequest(ctx context.Context, mayServe bool) {
	printed, err := k.refresh(ctx, false)
	// A command that failed may print keys next time, and temporary keys will need that.
	if mayServe && (HasAWSKeys(printed) || err != nil && k.keys.Token != "") {
		if k.why = k.whyNotOnRequest(ctx); k.why == nil {
			k.why = k.serve(false)
		}
		if k.why != nil && ctx.Err() == nil {
			k.Warn("keep-alive serves no AWS keys: %v", k.why)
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
		k.why = k.serve(true)
	}
	switch end := k.keys.Expires; {
	case k.why != nil:
		k.Log("no keep-alive: " + k.why.Error())
	case !end.IsZero() && time.Now().After(end) && k.stillExpired(ctx):
		k.replaceExpired(ctx, false) // while the terminal is still free for a sign-in
	}
}

// stillExpired reports whether the run began with expired keys, and has no others yet.
func (k *KeepAlive) stillExpired(ctx context.Context) bool {
	return k.keys.same(k.account.first.keys) && k.account.beganExpired(ctx)
}

// serve moves the session's keys from Terraform's environment to a server.
func (k *KeepAlive) serve(hold bool) error {
	variables, err := hideProfiles(k.env, k.refresher.Dir, k.File)
	if err != nil {
		return err
	}
	k.server, err = startKeyServer(k.Supervisor, update{Keys: k.keys, Hold: hold}, func() { signal(k.asked) })
	if err == nil {
		k.server.variables = variables
	}
	return err
}

// run refreshes and checks the keys until ctx is done. The refresh command runs under background.
func (k *KeepAlive) run(ctx, background context.Context) {
	// This first question to STS also learns the account, while the keys may still work.
	if k.Mode != FilesOnly && k.account.beganExpired(ctx) {
		k.locked(func() {
			if k.why == nil && k.stillExpired(ctx) {
				k.replaceExpired(background, true)
			}
		})
	}
	k.locked(k.publish)

	var checks <-chan time.Time
	if k.checks() {
		checks = time.Tick(checkInterval)
	}
	refresh, end := k.schedule(firstRefresh)
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-k.changed:
			refresh, end = k.schedule(laterRefresh)
		case <-refresh:
			k.locked(func() {
				printed, err := k.refresh(background, true)
				k.take(background, printed, err)
				if k.why != nil && k.keys.endsSoon() {
					k.fallBack(ctx)
				}
			})
			refresh, end = k.schedule(laterRefresh)
		case <-end:
			k.check(ctx, background, true)
		case <-checks:
			k.check(ctx, background, false)
		case <-k.asked:
			expired := k.check(ctx, background, false)
			k.locked(func() {
				k.server.lastCheck = checkResult{k.server.lastCheck.Number + 1, expired}
				k.publish()
			})
		}
	}
}

func (k *KeepAlive) locked(do func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	do()
}

// schedule returns the timers of the next refresh and of the keys' stated end. Either may be nil.
// Keys that have expired already need none for their end, because the provider then fails as it starts.
func (k *KeepAlive) schedule(byDefault time.Duration) (refresh, end <-chan time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	left := time.Until(k.keys.Expires)
	if left > 0 && (k.config.AWS || k.refresher.Command == "") { // with no command, the configuration is not read
		end = time.After(left)
	}
	if k.refresher.Every > 0 && !k.Observe || k.server != nil && !k.keyless {
		refresh = time.After(nextRefresh(k.refresher.Every, byDefault, left))
	}
	return refresh, end
}

// nextRefresh returns the wait before the next refresh of keys that have this much life left, if they say.
// Half of that leaves time for a command that fails once, or that prints the keys which it has cached.
func nextRefresh(every, byDefault, left time.Duration) time.Duration {
	if left <= 0 {
		return cmp.Or(every, byDefault)
	}
	early := max(left/2, shortestWait)
	return min(early, cmp.Or(every, early))
}

// take serves the keys that a refresh printed. Nothing else that it printed can be given to a running Terraform.
// By default a failure is kept for when the session expires, as the run may well finish first.
func (k *KeepAlive) take(ctx context.Context, printed config.Env, err error) {
	if keys, found := keysIn(printed); found && k.server != nil {
		old := k.keys
		if err = k.adopt(ctx, signIn{keys: keys}, true); err == nil {
			k.env = merge(k.env, printed.Only("AWS_")) // the command may need live keys to get the next ones
		}
		if !k.keys.same(old) {
			k.Renewed()
		}
	}
	// A failure that recurs at each interval must not fill the output.
	if err != nil && ctx.Err() == nil && k.requested() && !slices.Contains(k.warned, err.Error()) {
		k.warned = append(k.warned, err.Error())
		k.Warn("keep-alive: %v; Terraform keeps the credentials that it has", err)
	}
	if k.printedKeys = k.printedKeys || HasAWSKeys(printed); err == nil && !HasAWSKeys(printed) {
		k.keyless, err = !k.requested() && !k.printedKeys, errors.New("TFMEND_REFRESH_COMMAND prints no AWS keys")
	}
	if k.server != nil || k.why == nil {
		k.why = err
	}
}

// replaceExpired renews keys that have expired, and reports whether new ones are being served.
func (k *KeepAlive) replaceExpired(ctx context.Context, running bool) bool {
	if k.server == nil || k.keyless {
		return false
	}
	expired := k.keys
	printed, err := k.refresh(ctx, running)
	if k.take(ctx, printed, err); k.keys.same(expired) {
		k.why = cmp.Or(k.why, errors.New("TFMEND_REFRESH_COMMAND printed the same keys again"))
		return k.fallBack(ctx)
	}
	k.Announce("the AWS session expired; ran TFMEND_REFRESH_COMMAND, and Terraform has the new keys (keep-alive)")
	return true
}

// fallBack serves the keys that the run began with again, if they have outlived the refresh command's.
// Without keep-alive, Terraform would still have them.
func (k *KeepAlive) fallBack(ctx context.Context) bool {
	first := k.account.first.keys
	if k.server == nil || k.keys.same(first) || first.endsSoon() {
		return false
	}
	if _, err := k.account.sts.identify(ctx, first); err != nil {
		return false
	}
	k.keys = first
	k.publish()
	signal(k.changed)
	return true
}

// check renews the keys if they have expired, or says why it cannot, and reports whether they
// stay expired. stated is set at the end that they state.
func (k *KeepAlive) check(ctx, background context.Context, stated bool) bool {
	var keys awsKeys
	var who identity
	var err error
	if k.locked(func() { keys = k.keys }); !stated && keys.Token != "" {
		who, err = k.account.sts.identify(ctx, keys)
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	if !keys.same(k.keys) && !stated {
		return false // they were renewed meanwhile
	}
	if who.account != "" {
		k.account.latest = who // STS may have been out of reach at the start
	}
	expired := stated && !time.Now().Before(k.keys.Expires) ||
		errors.Is(err, errExpired) || errors.Is(err, errUnknownKeys) && k.account.known(ctx).principal != ""
	if !expired || k.replaceExpired(background, true) {
		return false
	}
	if !k.expiryReported {
		k.reportExpiry()
	}
	return true
}

func (k *KeepAlive) reportExpiry() {
	k.expiryReported = true
	const text = "the AWS session expired; the AWS provider may now retry in silence for an hour. " +
		"One interrupt (Ctrl-C) is safe; a second may lose state"
	switch {
	case k.why != nil:
		k.Warn("%s. Keep-alive did not renew it: %v", text, k.why)
	case k.Observe && k.checks():
		k.Observed("the AWS session expired; keep-alive would have renewed the keys under the running Terraform")
	default:
		k.Warn("%s", text)
	}
}
