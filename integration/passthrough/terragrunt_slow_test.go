//go:build unix && faults

package passthrough

import (
	"fmt"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// terragruntUnit deploys the module as a release named after the unit.
const terragruntUnit = `
terraform {
  source = "${get_terragrunt_dir()}/../../module"
}
remote_state {
  backend  = "local"
  generate = { path = "backend.tf", if_exists = "overwrite" }
  config   = { path = "${get_terragrunt_dir()}/../../states/${basename(get_terragrunt_dir())}.tfstate" }
}
inputs = {
  name  = basename(get_terragrunt_dir())
  value = get_env("VALUE")
}
`

const terragruntRetry = `
errors {
  retry "expiry" {
    retryable_errors   = ["(?s).*Unauthorized.*"]
    max_attempts       = 2
    sleep_interval_sec = 1
  }
}
`

func TestTerragrunt(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	k := p.Cluster()
	p.Connect(k, stack.Helm)
	p.Write("module/main.tf", `variable "name" {}`+strings.Replace(harness.HelmRelease, `= "app"`, "= var.name", 1))
	for _, name := range []string{"providers.tf", "versions.tf", "chart/Chart.yaml", "chart/templates/configmap.yaml"} {
		p.Write("module/"+name, p.Read(name))
	}
	units := []string{"a", "b", "c"}
	for _, unit := range units {
		p.Write("live/"+unit+"/terragrunt.hcl", terragruntUnit)
		p.Write("live/"+unit+"/.terraform.lock.hcl", p.Read(".terraform.lock.hcl"))
	}
	// The hashes that init would add have every command read each provider whole.
	p.Setenv("TF_CLI_ARGS_init", "-lockfile=readonly")
	p.Setenv("TG_TELEMETRY_TRACE_EXPORTER", "none")
	p.Setenv("TG_TELEMETRY_METRIC_EXPORTER", "none")
	p.Setenv("TG_NON_INTERACTIVE", "true")
	p.Setenv("TG_NO_COLOR", "true")
	terragrunt := func(binary, value, dir string, args ...string) harness.Result {
		t.Helper()
		cmd := p.Command(harness.Path(t, stack.Terragrunt), args...)
		cmd.Dir, cmd.Env = p.Path(dir), append(cmd.Env, "TG_TF_PATH="+binary, "VALUE="+value)
		return p.Run(cmd)
	}
	plain, tfmend := harness.Path(t, stack.Terraform), harness.Tfmend(t)
	terragrunt(tfmend, "old", "live", "run", "--all", "apply").WantCode(0).WantApplies(len(units))

	// Terragrunt's own retry reports success for an update that never happened.
	deployed := p.Read("states/a.tfstate")
	p.Write("live/a/terragrunt.hcl", terragruntUnit+terragruntRetry)
	k.ExpireAt(fixture.HelmUpgrade)
	terragrunt(plain, "lost", "live/a", "apply", "-auto-approve").WantCode(0).WantOutput("Unauthorized", "0 changed")
	fixture.WantEqual(t, "the cluster after Terragrunt's retry", k.Value("a"), "old")
	p.Write("states/a.tfstate", deployed)

	k.ExpireAt(fixture.HelmUpgrade)
	terragrunt(tfmend, "one", "live/a", "apply", "-auto-approve").WantCode(0).WantApplies(2).WantOutput("tfmend: helm_release.app")
	fixture.WantEqual(t, "the value of one unit", k.Value("a"), "one")

	// Every unit's saved plan holds the token that expires.
	plans := "--out-dir=" + p.Path("plans")
	terragrunt(tfmend, "all", "live", "run", "--all", plans, "--", "plan", "-detailed-exitcode").WantCode(2)
	k.Expire()
	p.Setenv("GITHUB_ACTIONS", "true")
	p.Setenv("GITHUB_WORKSPACE", p.Dir)
	p.Setenv("GITHUB_STEP_SUMMARY", p.Path("summary.md"))
	p.Setenv("TG_TF_FORWARD_STDOUT", "true")
	apply := terragrunt(tfmend, "all", "live", "run", "--all", plans, "apply").WantCode(0).WantApplies(2 * len(units))
	for _, unit := range units {
		fixture.WantEqual(t, "the value of unit "+unit, k.Value(unit), "all")
		line := fmt.Sprintf("<p>tfmend in live/%s: helm_release.app: credentials expired", unit)
		fixture.WantEqual(t, "summary lines like "+line, strings.Count(p.Read("summary.md"), line), 1)
		if !strings.Contains(apply.Stderr, "\n::notice title=tfmend in live/"+unit+"::") {
			t.Errorf("no line is an annotation for unit %s\n%s", unit, apply)
		}
	}
	terragrunt(plain, "all", "live", "run", "--all", "--", "plan", "-detailed-exitcode").WantCode(0)
}
