package rules

import (
	"strings"
	"testing"

	"tfmend/internal/tfplan"
)

func TestUnsavedStateIsNamed(t *testing.T) {
	wantVerdict(t, StateNotSaved, false,
		unsavedState,
		errorAt("", "Failed to persist state to backend\nThe error shown above has prevented Terraform from writing the updated state."),
		errorAt("", "failed to upload state: operation error S3: PutObject, api error SlowDown: Reduce your request rate."),
		errorAt("", "Error uploading state: 502 Bad Gateway"),
	)
}

func TestUnsavedStateAfterExpiry(t *testing.T) {
	for _, cause := range []string{"Unauthorized", "HTTP error: 401", "failed to upload state: api error ExpiredToken: too late"} {
		d := errorAt("", "Failed to save state\nError saving state: "+cause)
		wantVerdict(t, CredentialExpiry, false, d)
		if advice := (Set{}).Classify(d).Advice; !expired(normalise(d)) || !strings.Contains(advice, "errored.tfstate") {
			t.Errorf("%s: expired %t, advice %q", cause, expired(normalise(d)), advice)
		}
		if v := (Set{Skip: []string{CredentialExpiry}}).Classify(d); v.Rule != StateNotSaved {
			t.Errorf("%s, with expiry skipped: got %+v", cause, v)
		}
	}
}

func TestALostBackendThatNamesAnExpiryIsNotMerelySuspected(t *testing.T) {
	lost := Diagnostic{Summary: "Failed to save state", Detail: "Error saving state: StatusCode: 401, " +
		"api error ExpiredToken: The security token included in the request is expired"}
	locked := Diagnostic{Summary: "Error releasing the state lock", Detail: "Error message: StatusCode: 401"}
	for _, v := range (Set{}).ClassifyRun([]Diagnostic{lost, locked}, Run{Renewable: true, Progress: &tfplan.Progress{}}) {
		if v.Rule != CredentialExpiry {
			t.Errorf("got %v", v)
		}
	}
}
