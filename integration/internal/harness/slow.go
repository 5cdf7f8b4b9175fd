//go:build unix && faults

package harness

// Slow is set by the faults build tag, under which a test runs all its variations.
const Slow = true
