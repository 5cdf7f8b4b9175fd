//go:build unix

package integration

import (
	"strings"
	"testing"
	"time"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// The token in use is live and opaque. The other arm of the conditional has run out.
func TestADeadTokenThatIsNotUsedChangesNothing(t *testing.T) {
	t.Parallel()
	s := scenario{harness.New(t, stack.Terraform), plainOutput, t}
	s.Connect(s.Cluster(), stack.Helm3)
	s.Write("main.tf", harness.HelmSyntax(stack.Helm3, harness.HelmRelease))
	s.Write("providers.tf", strings.Replace(s.Read("providers.tf"), "token = ", "token = var.use_sso ? var.sso : ", 1))
	s.Write("v.tf", "variable \"sso\" {}\nvariable \"use_sso\" { default = false }\n")
	s.Setenv("TF_VAR_sso", stack.JWT(time.Now().Add(-time.Hour)))
	s.savePlan()
	s.Tfmend("apply", "saved").WantCode(0).WantApplies(1)
}

// The session has ended before the plan, so there is nothing to resume, and the apply would be run again whole.
func TestAnApplyIsNotRepeatedInAnotherAccount(t *testing.T) {
	t.Parallel()
	o := newOnAWS(t, awsParameter)
	o.Init()
	o.Terraform("apply", "-auto-approve").WantCode(0)
	before, personal := o.State().Raw, o.writeProfile("default")
	o.aws.Expire()
	o.aws.DenyTfmend("GetAccessKeyInfo") // so only the parameter can tell the accounts apart
	for command, want := range map[string]string{
		`echo "AWS_ACCESS_KEY_ID=$(false)"; echo "AWS_SECRET_ACCESS_KEY=$(false)"`:                                           "printed no value",
		`grep '^aws_' "${AWS_SHARED_CREDENTIALS_FILE:-$HOME/.aws/credentials}" | awk -F' *= *' '{print toupper($1) "=" $2}'`: "somewhere else",
	} {
		o.Setenv("TFMEND_REFRESH_COMMAND", command)
		o.Tfmend("apply", "-auto-approve").WantCode(1).WantApplies(1).WantMessage(want)
	}
	if actors := strings.Join(o.actors(stack.Action("PutParameter")), " "); strings.Contains(actors, personal.Account) {
		t.Errorf("parameters were written by %s", actors)
	}
	wantEqual(t, "the state", o.State().Raw, before)
}
