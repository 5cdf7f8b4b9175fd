package rules

import "testing"

func TestHelmNameInUse(t *testing.T) {
	const text = "cannot re-use a name that is still in use"
	wantVerdict(t, HelmNameInUse, false, errorAt("helm_release.a", text), errorAt("", "installation failed\n"+text))
	wantVerdict(t, Unknown, false, errorAt("terraform_data.a", "local-exec provisioner error\n"+text))
	if v := (Set{Custom: retryAnything}).Classify(errorAt("helm_release.a", text)); !v.Retry {
		t.Errorf("a team's rule gave %+v", v)
	}
}
