package credentials

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/report"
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
	// keepAliveRule stands in the record where a rule's name would.
	keepAliveRule = "keep-alive"
)

// renewer is the background work of a [KeepAlive]: it refreshes the keys in time, and replaces those that expire early.
type renewer struct {
	*Session
	report *report.Reporter
	// requested is set if the user has asked for keep-alive. Then it may delay the start, prompt and warn.
	// polls is set if STS is asked from time to time about the keys.
	requested, polls, observe bool

	// The session's lock guards the other fields.
	// why is the reason that the keys are not being kept alive, or that the last refresh did not help.
	why error
	// printedKeys is set once the command has printed keys. keyless is set if it has run by default, and never has.
	printedKeys, keyless bool
	// expiryReported is set once the user has been told that the session has expired.
	expiryReported bool
	warned         []string
}

// run refreshes and checks the keys until ctx is done. The refresh command runs under background.
func (r *renewer) run(ctx, background context.Context) {
	var checks <-chan time.Time
	if r.polls {
		checks = time.Tick(checkInterval)
	}
	refresh, end := r.schedule(firstRefresh)
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-r.changed:
			refresh, end = r.schedule(laterRefresh)
		case <-refresh:
			r.locked(func() {
				printed, err := r.refresh(background, true)
				r.take(background, printed, err)
				if r.why != nil && r.keys.endsSoon() {
					r.fallBack(ctx)
				}
			})
			refresh, end = r.schedule(laterRefresh)
		case <-end:
			r.check(ctx, background, true)
		case <-checks:
			r.check(ctx, background, false)
		}
	}
}

func (r *renewer) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

// schedule returns the timers of the next refresh and of the keys' stated end. Either may be nil.
// Keys that have expired already need none for their end, because the provider then fails as it starts.
func (r *renewer) schedule(byDefault time.Duration) (refresh, end <-chan time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	left := time.Until(r.keys.Expires)
	if left > 0 && (r.config.AWS || r.refresher.Command == "") { // with no command, the configuration is not read
		end = time.After(left)
	}
	if r.refresher.Every > 0 && !r.observe || r.server != nil && !r.keyless {
		refresh = time.After(nextRefresh(r.refresher.Every, byDefault, left))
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
func (r *renewer) take(ctx context.Context, printed config.Env, err error) {
	if keys, found := keysIn(printed); found && r.server != nil {
		old := r.keys
		if err = r.adopt(ctx, signIn{keys: keys}, true); err == nil {
			r.env = merge(r.env, printed.Only("AWS_")) // the command may need live keys to get the next ones
		}
		if !r.keys.same(old) {
			r.report.Emit(report.Event{Rule: keepAliveRule, Action: "renewed"})
		}
	}
	// A failure that recurs at each interval must not fill the output.
	if err != nil && ctx.Err() == nil && r.requested && !slices.Contains(r.warned, err.Error()) {
		r.warned = append(r.warned, err.Error())
		r.report.Warn("keep-alive: %v; Terraform keeps the credentials that it has", err)
	}
	if r.printedKeys = r.printedKeys || HasAWSKeys(printed); err == nil && !HasAWSKeys(printed) {
		r.keyless, err = !r.requested && !r.printedKeys, errors.New("TFMEND_REFRESH_COMMAND prints no AWS keys")
	}
	if r.server != nil || r.why == nil {
		r.why = err
	}
}

// replaceExpired renews keys that have expired, and reports whether new ones are being served.
func (r *renewer) replaceExpired(ctx context.Context, running bool) bool {
	if r.server == nil || r.keyless {
		return false
	}
	expired := r.keys
	printed, err := r.refresh(ctx, running)
	if r.take(ctx, printed, err); r.keys.same(expired) {
		r.why = cmp.Or(r.why, errors.New("TFMEND_REFRESH_COMMAND printed the same keys again"))
		return r.fallBack(ctx)
	}
	r.replaced.Store(true)
	r.report.Announce("the AWS session expired; ran TFMEND_REFRESH_COMMAND, and Terraform has the new keys (keep-alive)")
	return true
}

// check renews the keys if they have expired, or says why it cannot, and reports whether they
// stay expired. stated is set at the end that they state.
func (r *renewer) check(ctx, background context.Context, stated bool) bool {
	var keys awsKeys
	var who identity
	var err error
	if r.locked(func() { keys = r.keys }); !stated && keys.Token != "" {
		who, err = r.account.sts.identify(ctx, keys)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if !keys.same(r.keys) && !stated {
		return false // they were renewed meanwhile
	}
	if who.account != "" {
		r.account.latest = who // STS may have been out of reach at the start
	}
	expired := stated && !time.Now().Before(r.keys.Expires) ||
		errors.Is(err, errExpired) || errors.Is(err, errUnknownKeys) && r.account.known(ctx).principal != ""
	if ctx.Err() != nil {
		return expired // the run has ended, and would kill a refresh that began now
	}
	if !expired || r.replaceExpired(background, true) {
		return false
	}
	if !r.expiryReported {
		r.reportExpiry()
	}
	return true
}

func (r *renewer) reportExpiry() {
	r.expiryReported = true
	const text = "the AWS session expired; the AWS provider may now retry in silence for an hour. " +
		"One interrupt (Ctrl-C) is safe; a second may lose state"
	switch {
	case r.why != nil:
		r.report.Warn("%s. Keep-alive did not renew it: %v", text, r.why)
	case r.observe && r.polls:
		r.report.Emit(report.Event{
			Rule: keepAliveRule, Action: "observed",
			Text: "the AWS session expired; keep-alive would have renewed the keys under the running Terraform",
		})
	default:
		r.report.Warn("%s", text)
	}
}
