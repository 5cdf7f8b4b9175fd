//go:build unix && faults

package keepalive

import (
	"fmt"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func TestExecKeepsTerragruntAlive(t *testing.T) {
	t.Parallel()
	o := newByDefault(t, "")
	o.S3State(o.Account)
	units := []string{"a", "b", "c"}
	for i, unit := range units {
		dir, config := "live/"+unit+"/", `inputs = { before = "" }`
		if i > 0 {
			config = fmt.Sprintf("dependency \"d\" { config_path = \"../%s\" }\ninputs = { before = dependency.d.outputs.path }",
				units[i-1])
		}
		o.Write(dir+"terragrunt.hcl", config)
		o.Write(dir+"backend.tf", strings.Replace(o.Read("backend.tf"), `"app"`, `"`+unit+`"`, 1))
		o.Write(dir+"main.tf", fmt.Sprintf(`variable "before" {}
resource "aws_ssm_parameter" "app" {
  name  = %[1]q
  type  = "String"
  value = "${var.before}/%[1]s"
}
output "path" { value = nonsensitive(aws_ssm_parameter.app.value) }`, unit))
		for _, name := range []string{"aws.tf", "versions.tf", ".terraform.lock.hcl"} {
			o.Write(dir+name, o.Read(name))
		}
	}
	o.Setenv("TFMEND_REFRESH_COMMAND", o.Account.RefreshCommand())
	o.Setenv("TF_CLI_ARGS_init", "-lockfile=readonly")
	o.Setenv("TG_TELEMETRY_TRACE_EXPORTER", "none")
	o.Setenv("TG_TELEMETRY_METRIC_EXPORTER", "none")
	o.Setenv("TG_NON_INTERACTIVE", "true")
	o.Setenv("TG_TF_PATH", harness.Tfmend(t))
	terragrunt := []string{harness.Path(t, stack.Terragrunt), "--working-dir=live", "run", "--all", "--no-color"}

	o.Account.ExpireAt(stack.Action("PutParameter"))
	run := o.Tfmend(append(append([]string{"mend", "exec", "--"}, terragrunt...), "apply")...)
	run.WantCode(0).WantOutput(`path = "/a/b/c"`)
	fixture.WantEqual(t, "writes", o.Account.Landed(), map[string]int{"ssm PutParameter": 3})
	// The first unit had the server renew its keys, so no later command met the dead ones.
	fixture.WantEqual(t, "renewals", strings.Count(run.Stderr, "Terraform has the new keys"), 1)
	fixture.WantEqual(t, "commands that were run again", strings.Count(run.Stderr, "TFMEND_REFRESH_COMMAND, and then"), 0)

	// Without mend exec, each command renews the dead keys for itself.
	run = o.Run(o.Command(terragrunt[0], append(terragrunt[1:], "destroy")...)).WantCode(0)
	fixture.WantEqual(t, "writes", o.Account.Landed(), map[string]int{"ssm PutParameter": 3, "ssm DeleteParameter": 3})
}
