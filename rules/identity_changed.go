package rules

import "tfmend/internal/lazy"

var identityChanged = Rule{Name: IdentityChanged, judge: judgeIdentityChanged, final: true}

var identityChangeText = lazy.Regexp(`^Unexpected Identity Change`,
	`unexpectedly returned a different identity th[ae]n`)

func (m message) identityChange() bool {
	return !m.relayed && identityChangeText().MatchString(m.text)
}

// judgeIdentityChanged takes each identity change that is not provably from a null
// identity, such as one whose message is cut short.
func judgeIdentityChanged(m message, _ Set) (Verdict, bool) {
	return Verdict{
		Rule: IdentityChanged,
		Advice: "the provider found a different object from the one in the state; " +
			"check that it points at the right account, region or cluster",
	}, m.identityChange()
}
