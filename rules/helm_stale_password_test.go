package rules

import (
	"testing"

	"tfmend/internal/tfplan"
)

func TestStalePasswordNeedsTheFaultyVersionAndAStoredRelease(t *testing.T) {
	const at = "helm_release.a"
	errs := []Diagnostic{errorAt(at, "OCI Registry Login Failed\n"+`could not login to OCI registry "r.example": status: 403`)}
	for _, c := range []struct {
		version string
		action  tfplan.Action
		want    string
	}{
		{"3.0.0", tfplan.Update, HelmStalePassword},
		{"3.1.1", tfplan.Update, HelmStalePassword},
		{"3.1.1", tfplan.Create, CredentialSuspected},
		{"3.1.2", tfplan.Update, CredentialSuspected},
		{"2.17.0", tfplan.Update, CredentialSuspected},
	} {
		e := Run{Renewable: true, Earlier: true, Progress: &tfplan.Progress{}, Providers: func() map[string]string {
			return map[string]string{"registry.terraform.io/hashicorp/helm": c.version}
		}}
		e.Progress.Start(at, c.action)
		if v := (Set{}).ClassifyRun(errs, e)[0]; v.Rule != c.want || v.Retry != (c.want == CredentialSuspected) {
			t.Errorf("%+v: got %+v", c, v)
		}
	}
}
