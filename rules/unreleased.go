package rules

import "strings"

// LockNotReleased reports whether the error says that the state may still be locked.
func LockNotReleased(d Diagnostic) bool {
	return normalise(d).lockNotReleased()
}

func (m message) lockNotReleased() bool {
	return !m.relayed && strings.Contains(m.text, "Error releasing the state lock")
}

// A retry would only wait for the lock that the first attempt left behind.
func judgeLockNotReleased(m message, _ Set) (Verdict, bool) {
	if !m.lockNotReleased() {
		return Verdict{}, false
	}
	const unlock = "run `terraform mend rescue` in that directory, which releases the lock if it is provably this run's"
	if v, ok := m.expiredAt(); ok {
		return Verdict{Rule: CredentialExpiry, Advice: "the state is still locked, as " + v.advice() + ". Then " + unlock}, true
	}
	return Verdict{Rule: Unknown, Advice: "the state may still be locked; " + unlock}, true
}
