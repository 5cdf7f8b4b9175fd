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
	return m.lockNotReleased() && !expired && !unlockRefused().MatchString(placeName().ReplaceAllString(cause, ""))
}

// placeName matches a URL, a path or a host's name.
var placeName = lazy.Regexp(`\S*(/|[\w-]\.[\w-]+\.)\S*`)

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
