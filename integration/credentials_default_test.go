//go:build unix

package integration

import (
	"strings"
	"testing"
	"time"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

const awsVPC = `resource "aws_vpc" "main" { cidr_block = "10.0.0.0/16" }`

// newByDefault is a project with a refresh command, no other setting, and the provider's default retries.
func newByDefault(t *testing.T, config string) onAWS {
	o := newOnAWS(t, config)
	o.Unsetenv("TFMEND_REFRESH_EVERY")
	o.Setenv("TFMEND_REFRESH_COMMAND", "echo >>../refreshes; "+o.aws.RefreshCommand())
	o.Setenv("TFMEND_RECORD", o.Path("../record"))
	o.Write("../refreshes", "")
	o.atDefaultRetries()
	return o
}

func (o onAWS) refreshes() int { return len(o.Read("../refreshes")) }

// awaitTrue polls until something holds.
func awaitTrue(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Errorf("gave up waiting until %s", what)
			return
		}
	}
}

func TestKeysThatDieEarlyAreRenewedByDefault(t *testing.T) {
	t.Parallel()
	o := newByDefault(t, awsVPC)

	// Plain Terraform goes on retrying, and says nothing of it.
	stop := o.aws.ExpireAt(stack.Action("CreateVpc"))
	plain := o.Start(o.TerraformCommand("apply", "-auto-approve", "-lock=false"))
	awaitTrue(t, "the provider has retried", func() bool { return len(o.aws.Requests(stack.ExpiredAWS)) > 2 })
	plain.Kill(true)
	plain.Wait().WantHidden("Expired")
	stop()
	o.aws.SignIn()

	old := o.aws.Session()
	o.aws.ExpireAt(stack.Action("CreateVpc"))
	o.Tfmend("apply", "-auto-approve").WantCode(0).WantApplies(1).WantMessage("the AWS session expired").
		WantHidden(old.Token, o.aws.Session().Token)
	wantEqual(t, "writes", o.aws.Landed(), map[string]int{"ec2 CreateVpc": 1})
	wantEqual(t, "the state", o.State().Addresses(), []string{"aws_vpc.main"})
	wantEqual(t, "runs of the command", o.refreshes(), 1)
	wantEqual(t, "renewals in the record",
		strings.Count(o.Read("../record"), `{"rule":"keep-alive","address":"","action":"renewed"}`), 1)
}

func TestHealthyApplyWithARefreshCommandIsUnchanged(t *testing.T) {
	t.Parallel()
	o := newByDefault(t, awsParameter)
	o.writeProfile("default") // it would outrank a server of keys
	o.Terraform("plan", "-out=saved").WantCode(0)
	o.Tfmend("apply", "saved").WantCode(0).WantApplies(1).WantSilence()
	wantEqual(t, "who acted", o.actors(stack.AnyAWS), []string{o.aws.Account + "/deploy"})
	plain, ours := o.Terraform("apply", "-auto-approve"), o.Tfmend("apply", "-auto-approve").WantCode(0)
	wantEqual(t, "the output", ours.Stdout+ours.Stderr, plain.Stdout+plain.Stderr)

	// A script finds the keys where they were.
	o.Write("script.tf", `resource "terraform_data" "a" {
  provisioner "local-exec" { command = "printf %s \"$AWS_ACCESS_KEY_ID\" >seen" }
}`)
	o.Tfmend("apply", "-auto-approve").WantCode(0).WantSilence()
	wantEqual(t, "the script's keys", o.Read("seen"), o.aws.Session().AccessKeyID)
	wantEqual(t, "runs of the command", o.refreshes(), 0)
}

func TestRunThatBeginsWithDeadKeysUsesNoRetry(t *testing.T) {
	t.Parallel()
	o := newByDefault(t, awsParameter).withS3State()
	o.Setenv("TFMEND_RETRIES", "0")
	o.Terraform("plan", "-out=saved").WantCode(0)
	o.aws.Expire()
	o.Terraform("apply", "saved").WantCode(1).WantOutput("ExpiredToken")
	o.Tfmend("apply", "saved").WantCode(0).WantApplies(1).WantMessage("the AWS session expired")
	wantEqual(t, "writes", o.aws.Landed(), map[string]int{"ssm PutParameter": 1})
	wantEqual(t, "runs of the command", o.refreshes(), 1)
}

func TestFirstApplyIsNotMadeInAnotherAccount(t *testing.T) {
	t.Parallel()
	midway := func(o onAWS) { o.aws.Before(stack.NthAWS(1, stack.Action("PutParameter")), o.aws.SwitchAccount) }
	for name, c := range map[string]struct {
		change  func(onAWS)
		message string
	}{
		"cut before its first create": {midway, "another account"},
		"without keep-alive": {func(o onAWS) {
			o.Setenv("TFMEND_REFRESH_EVERY", "off")
			midway(o)
		}, "another account"},
		"expired at the start": {func(o onAWS) { o.aws.SwitchAccount() }, "another account"},
		"expired at the start, and STS will not say whose they were": {func(o onAWS) {
			o.aws.DenyTfmend("GetAccessKeyInfo")
			o.aws.SwitchAccount()
		}, "cannot confirm"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := newOnAWS(t, awsParameter)
			o.Unsetenv("TFMEND_REFRESH_EVERY")
			o.Terraform("plan", "-out=saved").WantCode(0)
			c.change(o)
			o.Tfmend("apply", "saved").WantCode(1).WantMessage(c.message)
			o.Tfmend("apply", "-auto-approve").WantCode(1)
			wantEqual(t, "writes", o.aws.Landed(), map[string]int{})
		})
	}
}

func TestObserveSaysWhereKeepAliveWouldHaveHelped(t *testing.T) {
	t.Parallel()
	o := newByDefault(t, awsParameter)
	o.Setenv("TFMEND_OBSERVE", "1")
	o.aws.ExpireAt(stack.Action("PutParameter"))
	o.Tfmend("apply", "-auto-approve").WantCode(1).WantApplies(1).WantMessage("keep-alive would have renewed the keys")
	wantEqual(t, "runs of the command", o.refreshes(), 0)
	wantEqual(t, "observations in the record",
		strings.Count(o.Read("../record"), `"rule":"keep-alive","address":"","action":"observed"`), 1)
}

func TestKeysOutliveAKilledTfmend(t *testing.T) {
	t.Parallel()
	o := newByDefault(t, awsParameter+`
resource "aws_vpc" "main" {
  cidr_block = "10.0.0.0/16"
  depends_on = [aws_ssm_parameter.app]
}`).withS3State()
	reached, release := make(chan struct{}), make(chan struct{})
	o.aws.Before(stack.NthAWS(1, stack.Action("CreateVpc")), func() {
		close(reached)
		<-release
	})
	defer close(release)
	apply := o.Start(o.TfmendCommand("apply", "-auto-approve"))
	<-reached
	wantEqual(t, "servers of keys", len(keyServersOf(t, o.Project)), 1)
	apply.Kill(false)
	apply.Wait()
	awaitTrue(t, "the server has ended", func() bool { return len(keyServersOf(t, o.Project)) == 0 })
	wantEqual(t, "the state is locked", o.aws.Locked(), false)
	wantEqual(t, "errored.tfstate is left", o.Exists("errored.tfstate"), false)
	wantEqual(t, "the state", o.State().Addresses(), []string{"aws_ssm_parameter.app"})
}

// keyServersOf lists the processes that serve keys to a project's commands.
func keyServersOf(t *testing.T, p *harness.Project) (found []string) {
	t.Helper()
	// The option e adds each process's environment to its line.
	for line := range strings.Lines(p.Run(p.Command("ps", "axeww", "-o", "command=")).WantCode(0).Stdout) {
		if strings.HasPrefix(line, "tfmend-aws-keys") && strings.Contains(line, " HOME="+p.Home+" ") {
			found = append(found, "a server")
		}
	}
	return found
}
