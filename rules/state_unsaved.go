package rules

// Unsaved reports whether the error says that the state was not saved.
func Unsaved(d Diagnostic) bool { return normalise(d).stateNotSaved() }
