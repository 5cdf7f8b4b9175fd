package rules

import (
	"strings"
	"testing"
	"time"
)

func lockError(cause, who, operation string) Diagnostic {
	return Diagnostic{Summary: "Error acquiring the state lock", Detail: "Error message: " + cause + "\nLock Info:\n" +
		"  ID:        abc\n  Path:      \n  Operation: " + operation + "\n  Who:       " + who + "\n  Version:   1.13.5\n" +
		"  Created:   2020-01-02 04:04:05.5 +0100 +0100\n  Info:      \n\n\nTerraform acquires a state lock to protect it."}
}

func TestALockErrorThatDescribesTheCallerIsNotBelieved(t *testing.T) {
	for cause, want := range map[string]bool{
		"state blob is already locked":                        true,
		"HTTP remote state already locked:\nID=abc":           true,
		"HTTP remote state already locked:\nID=abcd":          false,
		"HTTP remote state\n│ already locked:\n│ ID=theirs":   false,
		"HTTP remote state already locked, failed to read it": false,
		"Workspace is already locked: default":                false,
		"Already locked for workspace creation: default":      false,
	} {
		lock, found := ParseLock(lockError(cause, `CORP\Ann Lee@pc`, OperationApply).Detail)
		described := Lock{ID: "abc", Operation: OperationApply, Who: `CORP\Ann Lee@pc`, Created: lock.Created}
		if found != want || found && (lock != described || !lock.Created.Equal(time.Date(2020, 1, 2, 3, 4, 5, 5e8, time.UTC))) {
			t.Errorf("%q: got %+v, %t", cause, lock, found)
		}
	}
}

func TestAHeldLockIsExplained(t *testing.T) {
	const held = "state blob is already locked"
	for want, d := range map[string]Diagnostic{
		"by ci@runner-7 ":            lockError(held, "ci@runner-7", OperationApply),
		" days ago (2020-01-02T03":   lockError(held, "ci@runner-7", OperationApply),
		"an errored.tfstate":         lockError(held, "ci@runner-7", OperationApply),
		"a plan, which changes":      lockError(held, "ci@runner-7", OperationPlan),
		"by token-expired-503@ci":    lockError(held, "token-expired-503@ci", OperationApply),
		"by ??error??$?rm??@ci":      lockError(held, "::error::$(rm)`@ci", OperationApply),
		"Z); tfmend":                 lockError(held, "project_1_bot", OperationPlan), // GitLab repeats the caller's operation
		"the error does not say":     {Summary: "Error acquiring the state lock", Detail: "Error message: \n\nTerraform acquires a state lock to"},
		"does not say whose":         lockError("Workspace is already locked: default", "me@here", OperationPlan),
		"frees a lock when its run ": lockError("resource temporarily unavailable", "me@here", OperationPlan),
	} {
		v := Set{}.Classify(d)
		if v.Rule != StateLocked || v.Retry || !strings.Contains(v.Advice, want) || strings.Contains(v.Advice, "force-unlock") {
			t.Errorf("want %q, got %+v", want, v)
		}
	}
}

func TestAFailureToLockIsNotAHeldLock(t *testing.T) {
	for _, cause := range []string{
		"api error ExpiredToken: The provided token has expired.", "HTTP remote state endpoint requires auth",
		"read tcp 127.0.0.1:5432: read: connection reset by peer",
	} {
		if LockRefused(lockError(cause, "me@here", OperationApply)) {
			t.Errorf("%s: taken for a held lock", cause)
		}
	}
}

func TestErrorsThatMayLeaveALock(t *testing.T) {
	const acquiring = "Error acquiring the state lock Error message: "
	for text, want := range map[string]bool{
		"error loading state: Unauthorized":                                      true,
		"error loading state: Failed to get state: giving up after 3 attempt(s)": true,
		"error loading state: Unsupported state file format":                     false,
		acquiring + `Put "https://example.com/lock": EOF`:                        true,
		acquiring + "dial tcp 127.0.0.1:1: connect: connection refused":          false,
		acquiring + "Unauthorized":                                               false,
		acquiring + "already locked Lock Info: ID: 1 Who: status 503@ci":         false,
	} {
		if d := (Diagnostic{Summary: text}); MayLeaveLock(d, false) != want ||
			MayLeaveLock(d, true) != (want && !strings.HasPrefix(text, acquiring)) {
			t.Errorf("%s: want %t", text, want)
		}
	}
}

func TestALocksDescriptionIsNotAnExpiry(t *testing.T) {
	d := errorAt("", "Error acquiring the state lock\nError message: held\nLock Info:\n  Info: token expired")
	wantVerdict(t, StateLocked, false, d)
	if expired(normalise(d)) {
		t.Error("it counts as expired")
	}
}
