//go:build unix

package passthrough

import (
	"os"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func TestUnreadableStateIsLeftToTerraform(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		state    string
		code     int
		warnings int
	}{
		"cut short":    {fixture.MendableState[:strings.Index(fixture.MendableState, `"id"`)], 1, 1},
		"not JSON":     {"<<<<<<< ours\n" + fixture.MendableState, 1, 1},
		"newer format": {strings.Replace(fixture.MendableState, `"version": 4`, `"version": 5`, 1), 1, 1},
		"empty":        {"", 0, 1}, // Terraform takes it for no state
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := harness.New(t, stack.Terraform)
			p.Write("main.tf", fixture.CountedStep("step", "1"))
			p.Write("terraform.tfstate", test.state)

			plain := p.Terraform("plan").WantCode(test.code)
			wrapped := p.Tfmend("plan").WantCode(test.code)

			if strings.Count(wrapped.Messages(), "tfmend: ") != test.warnings {
				t.Errorf("want %d warnings\n%s", test.warnings, wrapped)
			}
			if wrapped.Stdout != plain.Stdout || !strings.Contains(wrapped.Stderr, plain.Stderr) {
				t.Errorf("want Terraform's own output\n%s\n%s", plain, wrapped)
			}
			fixture.WantEqual(t, "the state", p.Read("terraform.tfstate"), test.state)
			fixture.WantEqual(t, "backups", p.Backups(), nil)
		})
	}
}

func TestUnreadablePlanFileChangesNothing(t *testing.T) {
	fixture.InVariants(t, fixture.BothFormats, func(t *testing.T, s fixture.Scenario) {
		s.Write("main.tf", `variable "value" { default = "old" }`+fixture.CountedStep("step", "var.value"))
		s.Deploy()
		s.SavePlan("-var=value=new")
		before, plan := s.State().Raw, s.Read("saved")
		s.Write("cut.tfplan", plan[:len(plan)/2])
		s.Write("text.tfplan", "not a plan\n")
		s.Write("empty.tfplan", "")

		for _, file := range []string{"cut.tfplan", "text.tfplan", "empty.tfplan", "missing.tfplan"} {
			s.Mend("apply", file).WantCode(1).WantOutput(file)
		}

		fixture.WantEqual(t, "the state", s.State().Raw, before)
		fixture.WantEqual(t, "runs of the step", s.Runs("step"), 1)
	})
}

func TestBadSettingStopsBeforeTerraformRuns(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		variable, value, file string
		named                 []string
	}{
		"cluster change": {variable: "TFMEND_CLUSTER_CHANGE", value: "sometimes", named: []string{"explain", "stage", "drain"}},
		"rule name":      {variable: "TFMEND_SKIP", value: "null-identty", named: []string{"null-identity"}},
		"log level":      {variable: "TFMEND_LOG", value: "loud"},
		"binary":         {variable: "TFMEND_TERRAFORM", value: "/no/such/terraform"},
		"file syntax":    {file: "skip = [", named: []string{".tfmend.hcl"}},
		"file rule name": {file: `skip = ["null-identty"]`, named: []string{".tfmend.hcl", "null-identty"}},
		"file pattern":   {file: `rule "ours" { match = "(" }`, named: []string{".tfmend.hcl", "ours"}},
		"file command":   {file: `refresh_command = "true"`, named: []string{".tfmend.hcl", "refresh_command"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := harness.New(t, stack.Terraform)
			p.Write("main.tf", fixture.CountedStep("step", "1"))
			if test.variable != "" {
				p.Setenv(test.variable, test.value)
			} else {
				p.Write(".tfmend.hcl", test.file)
			}

			p.Tfmend("apply", "-auto-approve").WantCode(1).WantApplies(0).
				WantMessage(append(test.named, test.variable, test.value)...)

			fixture.WantEqual(t, "a state was written", p.Exists("terraform.tfstate"), false)
		})
	}
}

func TestPastTheLimitsTfmendStepsAside(t *testing.T) {
	p := fixture.Mendable(t)
	p.UseTerraform(p.WriteScript("fake", "echo ran"))
	p.Write("saved", "")
	for _, name := range []string{"terraform.tfstate", "saved"} {
		if err := os.Truncate(p.Path(name), 1<<30+1); err != nil {
			t.Fatal(err)
		}
	}
	for _, args := range [][]string{{"plan"}, {"apply", "saved"}} {
		p.Tfmend(args...).WantCode(0).WantMessage("limit of 1024 MiB", "leaving it to Terraform").WantOutput("ran")
	}
}
