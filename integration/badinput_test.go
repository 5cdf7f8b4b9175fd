//go:build unix

package integration

import (
	"strings"
	"testing"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// mendableState would be rewritten, were it not damaged first.
const mendableState = `{
  "version": 4,
  "terraform_version": "1.13.5",
  "serial": 3,
  "lineage": "0b0e7e0c-3a57-4a4e-9c0e-6d1f5a1c2b3d",
  "outputs": {},
  "resources": [{
    "mode": "managed",
    "type": "terraform_data",
    "name": "step",
    "provider": "provider[\"terraform.io/builtin/terraform\"]",
    "instances": [{
      "schema_version": 0,
      "identity_schema_version": 0,
      "identity": {"name": null},
      "attributes": {"id": "1"}
    }]
  }]
}
`

func TestUnreadableStateIsLeftToTerraform(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		state    string
		code     int
		warnings int
	}{
		"cut short":    {mendableState[:strings.Index(mendableState, `"id"`)], 1, 1},
		"not JSON":     {"<<<<<<< ours\n" + mendableState, 1, 1},
		"newer format": {strings.Replace(mendableState, `"version": 4`, `"version": 5`, 1), 1, 1},
		"empty":        {"", 0, 1}, // Terraform takes it for no state
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := harness.New(t, stack.Terraform)
			p.Write("main.tf", countedStep("step", "1"))
			p.Write("terraform.tfstate", test.state)

			plain := p.Terraform("plan").WantCode(test.code)
			wrapped := p.Tfmend("plan").WantCode(test.code)

			if strings.Count(wrapped.Messages(), "tfmend: ") != test.warnings {
				t.Errorf("want %d warnings\n%s", test.warnings, wrapped)
			}
			if wrapped.Stdout != plain.Stdout || !strings.Contains(wrapped.Stderr, plain.Stderr) {
				t.Errorf("want Terraform's own output\n%s\n%s", plain, wrapped)
			}
			wantEqual(t, "the state", p.Read("terraform.tfstate"), test.state)
			wantEqual(t, "backups", p.Backups(), nil)
		})
	}
}

func TestUnreadablePlanFileChangesNothing(t *testing.T) {
	inVariants(t, bothFormats, func(t *testing.T, s scenario) {
		s.Write("main.tf", `variable "value" { default = "old" }`+countedStep("step", "var.value"))
		s.deploy()
		s.savePlan("-var=value=new")
		before, plan := s.State().Raw, s.Read("saved")
		s.Write("cut.tfplan", plan[:len(plan)/2])
		s.Write("text.tfplan", "not a plan\n")
		s.Write("empty.tfplan", "")

		for _, file := range []string{"cut.tfplan", "text.tfplan", "empty.tfplan", "missing.tfplan"} {
			s.mend("apply", file).WantCode(1).WantOutput(file)
		}

		wantEqual(t, "the state", s.State().Raw, before)
		wantEqual(t, "runs of the step", s.runs("step"), 1)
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
			p.Write("main.tf", countedStep("step", "1"))
			if test.variable != "" {
				p.Setenv(test.variable, test.value)
			} else {
				p.Write(".tfmend.hcl", test.file)
			}

			p.Tfmend("apply", "-auto-approve").WantCode(1).WantApplies(0).
				WantMessage(append(test.named, test.variable, test.value)...)

			wantEqual(t, "a state was written", p.Exists("terraform.tfstate"), false)
		})
	}
}
