package rules

import "tfmend/internal/lazy"

var stateNotSaved = Rule{
	Name: StateNotSaved, final: true,
	judge: func(m message, s Set) (Verdict, bool) {
		if v, ok := judgeStateNotSaved(m, s); ok {
			return v, true
		}
		return judgeLockNotReleased(m, s)
	},
}

var unsavedText = lazy.Regexp(
	`(?i)^(error:? )?(failed to|error) `+
		`(save|saving|persist|persisting|upload|uploading|write|writing|serialize) (the )?(remote )?state\b`,
	`(?i)\bfailed to upload state:`, `state push errored\.tfstate`,
)

func (m message) stateNotSaved() bool {
	return !m.relayed && unsavedText().MatchString(m.text)
}

func judgeStateNotSaved(m message, s Set) (Verdict, bool) {
	if !m.stateNotSaved() {
		return Verdict{}, false
	}
	const push = "run `terraform mend rescue` in that directory, " +
		"to push errored.tfstate and release this run's lock; " +
		"an apply before that forks the state"
	if v, ok := m.expiredAt(); ok && s.On(CredentialExpiry) {
		advice := "the state was not saved, as " + v.advice() + ". Then " + push
		return Verdict{Rule: CredentialExpiry, Advice: advice}, true
	}
	return Verdict{Rule: StateNotSaved, Advice: "the state was not saved to the backend; " + push}, true
}

// Unsaved reports whether the error says that the state was not saved.
func Unsaved(d Diagnostic) bool { return normalise(d).stateNotSaved() }
