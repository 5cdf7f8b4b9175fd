//go:build unix

package integration

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func openTofuWithRelease(s scenario) *harness.Cluster {
	k := s.Cluster()
	s.Connect(k, stack.Helm)
	s.QualifySources()
	s.Write("main.tf", harness.HelmRelease+countedStep("stamp", everyTime))
	return k
}

func TestOpenTofuPassesThroughAndRecovers(t *testing.T) {
	inVariants(t, []variant{{stack.OpenTofu, false}, {stack.OpenTofu, true}}, func(t *testing.T, s scenario) {
		k := openTofuWithRelease(s)
		s.deploy()
		if s.showsPlainFailure() {
			for _, args := range [][]string{{"version", "-json"}, {"plan", "-detailed-exitcode", "-target=terraform_data.stamp"}} {
				want, got := s.Terraform(args...), s.Tfmend(args...)
				wantEqual(t, args[0]+"'s output", got.WantCode(want.Code).Stdout+got.Stderr, want.Stdout+want.Stderr)
			}
			showLostUpdate(s, k, func() func() { return k.ExpireAt(stack.Any) })
		}

		s.savePlan("-var=value=saved")
		k.Expire()
		s.mend("apply", "saved").WantCode(0).WantApplies(2).WantMessage("helm_release.app")
		wantEqual(t, "the value after a saved plan", k.HelmValue(), "saved")

		// -exclude is OpenTofu's own, and cannot stand beside the -target that narrows a resume.
		s.Write("excluded.tf", `resource "terraform_data" "excluded" {}`)
		k.ExpireAt(helmUpgrade)
		s.mend("apply", "-auto-approve", "-var=value=auto", "-exclude", "terraform_data.excluded").WantCode(0).WantApplies(2)
		wantEqual(t, "the value after -auto-approve", k.HelmValue(), "auto")
		wantEqual(t, "runs of the timestamp step", s.runs("stamp"), 3)
		wantEqual(t, "the next plan", s.Pending("-var=value=auto"),
			changes{"terraform_data.stamp": "replace", "terraform_data.excluded": "create"})
	})
}

// filesHolding lists the files under dirs whose content has text in it.
func filesHolding(t *testing.T, text string, dirs ...string) []string {
	t.Helper()
	var found []string
	for _, dir := range dirs {
		// A directory may be absent, and a file of a running command may go.
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				if data, _ := os.ReadFile(path); strings.Contains(string(data), text) {
					found = append(found, path)
				}
			}
			return nil
		})
	}
	return found
}
