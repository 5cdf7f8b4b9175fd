package rules

import (
	"strings"

	"tfmend/internal/lazy"
)

// LockNotReleased reports whether the error says that the state may still be locked.
func LockNotReleased(d Diagnostic) bool {
	return normalise(d).lockNotReleased()
}

// LockInDoubt reports whether the error is that of an unlock which may have landed all the same.
// Only one that was refused for its credentials, or that never reached a server, surely did not.
func LockInDoubt(d Diagnostic) bool {
	m := normalise(d)
	_, expired := m.expiredAt()
	// A backend's address or a lock's owner may hold a word such as "auth" by chance.
	cause, _, _ := strings.Cut(m.text, "Lock Info:")
	refused := expired || unlockRefused().MatchString(addressOrPath().ReplaceAllString(cause, ""))
	// After several tries only the last one's error is known, and an earlier one may have landed.
	return m.lockNotReleased() && (!refused || triedAgain().MatchString(cause))
}

// MayLeaveLock reports whether the error can leave the state locked though Terraform does not say so. If it cannot
// load the state, it unlocks and drops that error. And a request for the lock may land and get no answer.
// An error from before the lock was taken reads the same, so only the backend can tell.
//
// waits is set if the run has a -lock-timeout. A failed request then does not count: any run that took the lock
// during that long wait could pass for this one.
func MayLeaveLock(d Diagnostic, waits bool) bool {
	m := normalise(d).beforeLockInfo()
	switch {
	case d.Address != "":
		return false
	case loadHeading().MatchString(m.text):
		return m.credentialsRefused() || m.backendDown()
	default:
		return !waits && lockHeading().MatchString(m.text) && m.backendDown() && !nobodyListens(m)
	}
}

// LoadRefused reports whether Terraform could not load the state because the backend refused its credentials.
func LoadRefused(d Diagnostic) bool {
	m := normalise(d)
	return d.Address == "" && loadHeading().MatchString(m.text) && m.credentialsRefused()
}

var loadHeading = lazy.Regexp(`(?i)^(error:? )?error loading state:`)

// BackendDown reports whether a backend's error is one that waiting may end. refused is set if it took no
// connection at all, which is how a restart looks, and a wrong address too.
func BackendDown(text string) (down, refused bool) {
	m := normalise(Diagnostic{Summary: text}).beforeLockInfo()
	return m.backendDown(), nobodyListens(m)
}

func (m message) backendDown() bool {
	return connectionBroke(m) || requestTimedOut(m) || serverBusy(m) || nobodyListens(m) || backendGaveUp(m)
}

func (m message) credentialsRefused() bool {
	_, expired := m.expiredAt()
	return expired || m.suspected()
}

var (
	nobodyListens = says(`connection refused|actively refused`)
	// The http backend drops the status that it has retried, and azurerm and pg have words of their own.
	backendGaveUp = says(
		`giving up after \d+ attempt`, `HTTP response was nil`,
		`the database system is (starting up|shutting down|in recovery)`,
	)
)

// addressOrPath matches a URL, a path or a host's name.
var addressOrPath = lazy.Regexp(`\S*(/|[\w-]\.[\w-]+\.)\S*`)

var triedAgain = lazy.Regexp(`giving up after ([2-9]|\d\d+) attempt|maximum number of attempts, ([2-9]|\d\d+)`)

var unlockRefused = lazy.Regexp(
	`(?i)(code|status|error|response)\W{0,3}40[013]\b|unauthori[sz]ed|forbidden|access ?denied|authenticat|\bauth\b`,
	`(?i)credential|\btoken\b|connection refused|no such host`,
)

func (m message) lockNotReleased() bool {
	return !m.relayed && strings.Contains(m.text, "Error releasing the state lock")
}

// judgeLockNotReleased allows no retry, which would only wait for the lock that the attempt left behind.
func judgeLockNotReleased(m message, _ Set) (Verdict, bool) {
	if !m.lockNotReleased() {
		return Verdict{}, false
	}
	const unlock = "run `terraform mend rescue` in that directory, which releases the lock if it is provably this run's"
	if v, ok := m.expiredAt(); ok {
		advice := "the state is still locked, as " + v.advice() + ". Then " + unlock
		return Verdict{Rule: CredentialExpiry, Advice: advice}, true
	}
	return Verdict{Rule: Unknown, Advice: "the state may still be locked; " + unlock}, true
}
