package rules

import (
	"strings"

	"tfmend/internal/lazy"
)

// stateNotSaved is the rule for a run that lost its backend as it ended. [Set.Classify] asks it before all
// others, a team's included, and never allows a retry: that would fork the state, or wait for the run's own lock.
var stateNotSaved = Rule{Name: StateNotSaved}

// explainLostBackend gives the rule and the advice for an unsaved state or an unreleased lock. An expiry
// goes by its own rule, so that the credentials are renewed for the rescue.
func explainLostBackend(m message, expiryRuleOn bool) (rule, advice string) {
	const (
		rescue = "run `terraform mend rescue` in that directory, "
		push   = rescue + "to push errored.tfstate and release this run's lock; an apply before that forks the state"
		unlock = rescue + "which releases the lock if it is provably this run's"
	)
	switch expiry := expiryAdvice(m); {
	case unsaved(m) && expiry != "" && expiryRuleOn:
		return CredentialExpiry, "the state was not saved, as " + expiry + ". Then " + push
	case unsaved(m):
		return StateNotSaved, "the state was not saved to the backend; " + push
	case expiry != "":
		return CredentialExpiry, "the state is still locked, as " + expiry + ". Then " + unlock
	default:
		return Unknown, "the state may still be locked; " + unlock
	}
}

var saveFailed = contains(
	`(?i)^(error:? )?(failed to|error) `+
		`(save|saving|persist|persisting|upload|uploading|write|writing|serialize) (the )?(remote )?state\b`,
	`(?i)\bfailed to upload state:`, `state push errored\.tfstate`,
)

func unsaved(m message) bool { return !m.relayed && saveFailed(m) }

func lockNotReleased(m message) bool {
	return !m.relayed && strings.Contains(m.text, "Error releasing the state lock")
}

// Unsaved reports whether the error says that the state was not saved.
func Unsaved(d Diagnostic) bool { return unsaved(normalise(d)) }

// LockNotReleased reports whether the error says that the state may still be locked.
func LockNotReleased(d Diagnostic) bool { return lockNotReleased(normalise(d)) }

// LockInDoubt reports whether the error is that of an unlock which may have landed all the same.
// Only one that was refused for its credentials, or that never reached a server, surely did not.
func LockInDoubt(d Diagnostic) bool {
	m := normalise(d)
	// A backend's address or a lock's owner may hold a word such as "auth" by chance.
	cause, _, _ := strings.Cut(m.text, "Lock Info:")
	refused := expired(m) || unlockRefused().MatchString(addressOrPath().ReplaceAllString(cause, ""))
	// After several tries only the last one's error is known, and an earlier one may have landed.
	return lockNotReleased(m) && (!refused || triedAgain().MatchString(cause))
}

var (
	// addressOrPath matches a URL, a path or a host's name.
	addressOrPath = lazy.Regexp(`\S*(/|[\w-]\.[\w-]+\.)\S*`)
	triedAgain    = lazy.Regexp(`giving up after ([2-9]|\d\d+) attempt|maximum number of attempts, ([2-9]|\d\d+)`)
	unlockRefused = lazy.Regexp(
		`(?i)(code|status|error|response)\W{0,3}40[013]\b|unauthori[sz]ed|forbidden|access ?denied`,
		`(?i)authenticat|\bauth\b|credential|\btoken\b|connection refused|no such host`,
	)
)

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
	case loadHeading(m):
		return credentialsRefused(m) || backendDown(m)
	default:
		return !waits && lockHeading(m) && backendDown(m) && !nobodyListens(m)
	}
}

// LoadRefused reports whether Terraform could not load the state because the backend refused its credentials.
func LoadRefused(d Diagnostic) bool {
	m := normalise(d)
	return d.Address == "" && loadHeading(m) && credentialsRefused(m)
}

var loadHeading = contains(`(?i)^(error:? )?error loading state:`)
