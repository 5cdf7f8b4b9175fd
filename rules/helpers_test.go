package rules

// Expired reports whether an error shows an expired credential, whichever rule decides it.
func Expired(d Diagnostic) bool {
	_, ok := normalise(d).expiredAt()
	return ok
}
