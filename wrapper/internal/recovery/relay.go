package recovery

// ServeRelay does the token relay's work and returns true if this process was started for that.
func ServeRelay() bool { return false }
