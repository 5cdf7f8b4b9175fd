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

func TestOnlyARefusedUnlockSurelyDidNotLand(t *testing.T) {
	for cause, want := range map[string]bool{
		"Unexpected HTTP response code 401":              false,
		"api error ExpiredToken: The token has expired.": false,
		"dial tcp 127.0.0.1:401: connection refused":     false,
		"Unexpected HTTP response code 423":              true,
		"giving up after 3 attempt(s)":                   true,
		"read tcp 127.0.0.1:401: i/o timeout":            true,

		`Delete "https://example.com/auth/lock": i/o timeout`:            true,
		"read tcp auth.example.com:443: connection reset by peer":        true,
		"i/o timeout\nLock Info:\n  ID: 1\n  Who: credential-rotator@ci": true,
		`Delete "https://example.com/auth/lock": connection refused`:     false,
	} {
		if got := LockInDoubt(Diagnostic{Summary: "Error releasing the state lock", Detail: "Error message: " + cause}); got != want {
			t.Errorf("%s: got %t", cause, got)
		}
	}
}
