//go:build unix

package passthrough

import (
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/stack"
)

func TestOpenTofuPassesThroughAndRecovers(t *testing.T) {
	fixture.InEveryVariant(t, []fixture.Variant{{Program: stack.OpenTofu, JSON: false}, {Program: stack.OpenTofu, JSON: true}}, func(t *testing.T, s fixture.Scenario) {
		k := fixture.OpenTofuWithRelease(s)
		s.Deploy()
		if s.ShowsPlainFailure() {
			for _, args := range [][]string{{"version", "-json"}, {"plan", "-detailed-exitcode", "-target=terraform_data.stamp"}} {
				want, got := s.Terraform(args...), s.Tfmend(args...)
				fixture.WantEqual(t, args[0]+"'s output", got.WantCode(want.Code).Stdout+got.Stderr, want.Stdout+want.Stderr)
			}
			fixture.ShowLostUpdate(s, k, func() func() { return k.ExpireAt(stack.Any) })
		}

		s.SavePlan("-var=value=saved")
		k.Expire()
		s.Mend("apply", "saved").WantCode(0).WantApplies(2).WantMessage("helm_release.app")
		fixture.WantEqual(t, "the value after a saved plan", k.HelmValue(), "saved")

		// -exclude is OpenTofu's own, and cannot stand beside the -target that narrows a resume.
		s.Write("excluded.tf", `resource "terraform_data" "excluded" {}`)
		k.ExpireAt(fixture.HelmUpgrade)
		s.Mend("apply", "-auto-approve", "-var=value=auto", "-exclude", "terraform_data.excluded").WantCode(0).WantApplies(2)
		fixture.WantEqual(t, "the value after -auto-approve", k.HelmValue(), "auto")
		fixture.WantEqual(t, "runs of the timestamp step", s.Runs("stamp"), 3)
		fixture.WantEqual(t, "the next plan", s.Pending("-var=value=auto"),
			fixture.Changes{"terraform_data.stamp": "replace", "terraform_data.excluded": "create"})
	})
}
