package rules

import "testing"

func TestLockNotReleased(t *testing.T) {
	const heading, rest = "Error releasing the state lock\nError message: ", "\n\nTerraform acquires a lock when accessing your state"
	refused := errorAt("", heading+"connection refused"+rest)
	wantVerdict(t, Unknown, false, refused)
	wantVerdict(t, CredentialExpiry, false,
		errorAt("", heading+"Unauthorized"+rest),
		errorAt("", heading+"Unexpected HTTP response code 401"+rest),
	)
	if !LockNotReleased(refused) {
		t.Error("a failed release is not recognised")
	}
	if LockNotReleased(errorAt("", "Error acquiring the state lock")) {
		t.Error("a lock that was never taken counts as not released")
	}
}
