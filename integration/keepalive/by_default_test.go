//go:build unix

package keepalive

import (
	"strings"
	"testing"
	"time"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

const awsVPC = `resource "aws_vpc" "main" { cidr_block = "10.0.0.0/16" }`

// newByDefault is a project with a refresh command, no other setting, and the provider's default retries.
func newByDefault(t *testing.T, config string) fixture.OnAWS {
	o := fixture.NewOnAWS(t, config)
	o.Unsetenv("TFMEND_REFRESH_EVERY")
	o.Setenv("TFMEND_REFRESH_COMMAND", "echo >>../refreshes; "+o.Account.RefreshCommand())
	o.Setenv("TFMEND_RECORD", o.Path("../record"))
	o.Write("../refreshes", "")
	atDefaultRetries(o)
	return o
}

func refreshes(o fixture.OnAWS) int { return len(o.Read("../refreshes")) }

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
	stop := o.Account.ExpireAt(stack.Action("CreateVpc"))
	plain := o.Start(o.TerraformCommand("apply", "-auto-approve", "-lock=false"))
	awaitTrue(t, "the provider has retried", func() bool { return len(o.Account.Requests(stack.ExpiredAWS)) > 2 })
	plain.Kill(true)
	plain.Wait().WantHidden("Expired")
	stop()
	o.Account.SignIn()

	old := o.Account.Session()
	o.Account.ExpireAt(stack.Action("CreateVpc"))
	o.Tfmend("apply", "-auto-approve").WantCode(0).WantApplies(1).WantMessage("the AWS session expired").
		WantHidden(old.Token, o.Account.Session().Token)
	fixture.WantEqual(t, "writes", o.Account.Landed(), map[string]int{"ec2 CreateVpc": 1})
	fixture.WantEqual(t, "the state", o.State().Addresses(), []string{"aws_vpc.main"})
	fixture.WantEqual(t, "runs of the command", refreshes(o), 1)
	fixture.WantEqual(t, "renewals in the record",
		strings.Count(o.Read("../record"), `"outcome":"recovered","events":[{"rule":"keep-alive","address":"","action":"renewed"}]`), 1)
}

func TestHealthyApplyWithARefreshCommandIsUnchanged(t *testing.T) {
	t.Parallel()
	o := newByDefault(t, fixture.AWSParameter)
	o.WriteProfile("default") // it would outrank a server of keys
	o.Terraform("plan", "-out=saved").WantCode(0)
	o.Tfmend("apply", "saved").WantCode(0).WantApplies(1).WantSilence()
	fixture.WantEqual(t, "who acted", o.Actors(stack.AnyAWS), []string{o.Account.Account + "/deploy"})
	plain, ours := o.Terraform("apply", "-auto-approve"), o.Tfmend("apply", "-auto-approve").WantCode(0)
	fixture.WantEqual(t, "the output", ours.Stdout+ours.Stderr, plain.Stdout+plain.Stderr)

	// A script finds the keys where they were.
	o.Write("script.tf", `resource "terraform_data" "a" {
  provisioner "local-exec" { command = "printf %s \"$AWS_ACCESS_KEY_ID\" >seen" }
}`)
	o.Tfmend("apply", "-auto-approve").WantCode(0).WantSilence()
	fixture.WantEqual(t, "the script's keys", o.Read("seen"), o.Account.Session().AccessKeyID)
	fixture.WantEqual(t, "runs of the command", refreshes(o), 0)
}

func TestRunThatBeginsWithDeadKeysUsesNoRetry(t *testing.T) {
	t.Parallel()
	o := newByDefault(t, fixture.AWSParameter).WithS3State()
	o.Setenv("TFMEND_RETRIES", "0")
	o.Terraform("plan", "-out=saved").WantCode(0)
	o.Account.Expire()
	o.Terraform("apply", "saved").WantCode(1).WantOutput("ExpiredToken")
	o.Tfmend("apply", "saved").WantCode(0).WantApplies(1).WantMessage("the AWS session expired")
	fixture.WantEqual(t, "writes", o.Account.Landed(), map[string]int{"ssm PutParameter": 1})
	fixture.WantEqual(t, "runs of the command", refreshes(o), 1)
}

func TestFirstApplyIsNotMadeInAnotherAccount(t *testing.T) {
	t.Parallel()
	midway := func(o fixture.OnAWS) {
		o.Account.Before(stack.NthAWS(1, stack.Action("PutParameter")), o.Account.SwitchAccount)
	}
	for name, c := range map[string]struct {
		change  func(fixture.OnAWS)
		message string
	}{
		"cut before its first create": {midway, "another account"},
		"without keep-alive": {func(o fixture.OnAWS) {
			o.Setenv("TFMEND_REFRESH_EVERY", "off")
			midway(o)
		}, "another account"},
		"expired at the start": {func(o fixture.OnAWS) { o.Account.SwitchAccount() }, "another account"},
		"expired at the start, and STS will not say whose they were": {func(o fixture.OnAWS) {
			o.Account.DenyTfmend("GetAccessKeyInfo")
			o.Account.SwitchAccount()
		}, "cannot confirm"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := fixture.NewOnAWS(t, fixture.AWSParameter)
			o.Unsetenv("TFMEND_REFRESH_EVERY")
			o.Terraform("plan", "-out=saved").WantCode(0)
			c.change(o)
			o.Tfmend("apply", "saved").WantCode(1).WantMessage(c.message)
			o.Tfmend("apply", "-auto-approve").WantCode(1)
			fixture.WantEqual(t, "writes", o.Account.Landed(), map[string]int{})
		})
	}
}

func TestObserveSaysWhereKeepAliveWouldHaveHelped(t *testing.T) {
	t.Parallel()
	o := newByDefault(t, fixture.AWSParameter)
	o.Setenv("TFMEND_OBSERVE", "1")
	o.Account.ExpireAt(stack.Action("PutParameter"))
	o.Tfmend("apply", "-auto-approve").WantCode(1).WantApplies(1).WantMessage("keep-alive would have renewed the keys")
	fixture.WantEqual(t, "runs of the command", refreshes(o), 0)
	fixture.WantEqual(t, "observations in the record",
		strings.Count(o.Read("../record"), `"rule":"keep-alive","address":"","action":"observed"`), 1)
}

func TestKeysOutliveAKilledTfmend(t *testing.T) {
	t.Parallel()
	o := newByDefault(t, fixture.AWSParameter+`
resource "aws_vpc" "main" {
  cidr_block = "10.0.0.0/16"
  depends_on = [aws_ssm_parameter.app]
}`).WithS3State()
	reached, release := make(chan struct{}), make(chan struct{})
	o.Account.Before(stack.NthAWS(1, stack.Action("CreateVpc")), func() {
		close(reached)
		<-release
	})
	defer close(release)
	apply := o.Start(o.TfmendCommand("apply", "-auto-approve"))
	<-reached
	fixture.WantEqual(t, "servers of keys", len(keyServersOf(t, o.Project)), 1)
	apply.Kill(false)
	apply.Wait()
	awaitTrue(t, "the server has ended", func() bool { return len(keyServersOf(t, o.Project)) == 0 })
	fixture.WantEqual(t, "the state is locked", o.Account.Locked(), false)
	fixture.WantEqual(t, "errored.tfstate is left", o.Exists("errored.tfstate"), false)
	fixture.WantEqual(t, "the state", o.State().Addresses(), []string{"aws_ssm_parameter.app"})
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
