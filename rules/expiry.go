package rules

import "tfmend/internal/lazy"

var credentialExpiry = Rule{
	Name: CredentialExpiry, judge: judgeCredentialExpiry, Asks: Renewal | Recheck, Cause: "credentials expired",
	Edit: "its provider called it gone while the credentials were dead; put it back in the state", Action: "put-back",
}

func judgeCredentialExpiry(m message, _ Set) (Verdict, bool) {
	v, ok := m.expiredAt()
	return Verdict{Rule: CredentialExpiry, Retry: true, Advice: v.advice()}, ok
}

// expiredAt returns the vendor whose credential the error shows to have expired.
func (m message) expiredAt() (vendor, bool) {
	if m.relayed || m.renewalCannotHelp() || ofRegistry(m) {
		return vendor{}, false
	}
	for _, v := range vendors() {
		if v.sign(m) {
			return v, true
		}
	}
	return vendor{}, false
}

// vendor is one issuer of credentials: how it words their expiry, and how to get new ones.
type vendor struct {
	credential string
	renew      string
	sign       func(message) bool
}

func (v vendor) advice() string {
	return v.credential + " expired; " + v.renew +
		", or set TFMEND_REFRESH_COMMAND to a command that renews credentials"
}

// says is the sign of an error whose prose holds any of the patterns, in any case.
func says(patterns ...string) func(message) bool {
	for i, p := range patterns {
		patterns[i] = "(?i)" + p
	}
	re := lazy.Regexp(patterns...)
	return func(m message) bool { return re().MatchString(m.prose) }
}

// errorCode matches one of the codes where an SDK prints a code, and not as part of a name or path.
func errorCode(codes string) string {
	return `(?:^|[\s("'>\[=:])(?:` + codes + `)(?:[:)"'<\]]|$)|(?:code|reason|error)[:=] ?(?:` + codes + `)(?:[\s,;]|$)`
}
