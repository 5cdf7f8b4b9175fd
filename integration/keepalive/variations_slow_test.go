//go:build unix && faults

package keepalive

import (
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func TestSilentRetryIsAnnounced(t *testing.T) {
	t.Parallel()
	o := fixture.NewOnAWS(t, `resource "aws_vpc" "main" { cidr_block = "10.0.0.0/16" }`)
	atDefaultRetries(o)
	o.WithS3State()
	o.Terraform("plan", "-out=saved").WantCode(0)
	o.Setenv("AWS_CREDENTIAL_EXPIRATION", time.Now().Add(20*time.Second).Format(time.RFC3339))
	o.Account.ExpireAt(stack.Action("CreateVpc"))

	apply := o.Start(o.TfmendCommand("apply", "saved"))
	apply.Await("may now retry in silence")
	apply.Await("Still creating")
	apply.Signal(syscall.SIGINT)
	result := apply.Wait().WantCode(1).WantApplies(1)
	fixture.WantEqual(t, "notices", strings.Count(result.Messages(), "the AWS session expired"), 1)
	fixture.WantEqual(t, "the provider kept trying", len(o.Account.Requests(stack.Action("CreateVpc"))) > 2, true)
	fixture.WantEqual(t, "the state is locked", o.Account.Locked(), false)
	fixture.WantEqual(t, "errored.tfstate is left", o.Exists("errored.tfstate"), false)
}

func TestEndOfASessionThatIsNotKeptAliveIsExplained(t *testing.T) {
	t.Parallel()
	o := newByDefault(t, awsVPC+`
resource "terraform_data" "a" {
  provisioner "local-exec" { command = "true" }
}`)
	o.Account.ExpireAt(stack.Action("CreateVpc"))
	apply := o.Start(o.TfmendCommand("apply", "-auto-approve"))
	apply.Await("main.tf runs a program, which may read the keys or a profile; TFMEND_REFRESH_EVERY=10m")
	fixture.WantEqual(t, "runs of the command", refreshes(o), 0)
	apply.Signal(syscall.SIGINT)
	apply.Wait().WantCode(1).WantApplies(1)
}

func TestApplyOutlivesItsSessionsByDefault(t *testing.T) {
	t.Parallel()
	const life = 16 * time.Second
	setUp := func() keptAlive {
		o := keptAlive{newByDefault(t, harness.AWSStack), t}
		o.Setenv("TFMEND_REFRESH_COMMAND", "cat ../keys.json")
		o.S3State(o.Account)
		atDefaultRetries(o.OnAWS)
		o.Init()
		return o
	}
	unbroken := setUp().Trial(nil, "-auto-approve", "-parallelism=1").Unbroken()

	o, done := setUp(), make(chan struct{})
	var issuing sync.WaitGroup
	harness.Tfmend(t) // it is built before the clock starts
	run := o.Trial(func() {
		o.Setenv("AWS_CREDENTIAL_EXPIRATION", o.Account.EndIn(o.Account.Session(), life).Format(time.RFC3339))
		// Whenever the command runs, it prints a session that has just begun.
		issuing.Go(func() {
			for tick := time.Tick(time.Second); ; {
				next := o.Account.NewSession(o.Account.Account, "deploy")
				o.offerUntil(next, o.Account.EndIn(next, life))
				select {
				case <-done:
					return
				case <-tick:
				}
			}
		})
		o.Account.After(func(r stack.AWSRequest) bool { return r.Write && !o.Account.ForState(r) },
			func() { time.Sleep(life / 2) })
	}, "-auto-approve", "-parallelism=1").Mended()
	close(done)
	issuing.Wait()

	run.WantCode(0).WantApplies(1).WantSilence()
	fixture.WantEqual(t, "refused requests", o.Account.Requests(stack.ExpiredAWS), nil)
	sessions := map[stack.AWSSession]bool{}
	for _, r := range o.Account.Requests(stack.AnyAWS) {
		sessions[r.Session] = true
	}
	t.Logf("%d writes, %d sessions", len(run.Landed()), len(sessions))
	fixture.WantEqual(t, "more than three sessions were used", len(sessions) > 3, true)
	o.Account.Expire() // the test needs a live session to read the state
	o.Account.SignIn()
	run.WantSame(unbroken)
}

// The s3 backend and the AWS provider log the answers of a server of keys.
func TestKeysStayOutOfTerraformsDebugLog(t *testing.T) {
	t.Parallel()
	o := newByDefault(t, fixture.AWSParameter).WithS3State()
	o.Unsetenv("TEST_AWS_FRONT")
	apply := []string{"apply", "-auto-approve"}
	run := func(args ...string) harness.Result {
		return o.Tfmend(args...).WantCode(0).WantHidden(o.Account.Session().SecretAccessKey, o.Account.Session().Token)
	}
	run(append([]string{"mend", "exec", "--", "env", "TF_LOG=debug", harness.Tfmend(t)}, apply...)...).
		WantOutput("HTTP Response Received")
	o.Setenv("TF_LOG", "debug")
	run(apply...).WantOutput("HTTP Response Received")
	o.Setenv("TF_LOG", "info")
	run(apply...).WantOutput("CredentialsEndpointProvider")
}

func TestKeepAliveActsAsPlainTerraformDoes(t *testing.T) {
	t.Parallel()
	signOut := func(o keptAlive) {
		for name := range o.Account.Session().Env() {
			o.Unsetenv(name)
		}
	}
	inProvider := func(o keptAlive, text string) {
		o.Write("aws.tf", strings.Replace(o.Read("aws.tf"), "max_retries", text+"\nmax_retries", 1))
	}
	for name, c := range map[string]struct {
		setUp func(keptAlive)
		// refusal is empty if keys are served.
		refusal string
	}{
		"a default profile in the config file": {func(o keptAlive) {
			o.WriteProfile("default")
			o.Write(o.Home+"/.aws/config", o.Read(o.Home+"/.aws/credentials")+"region = "+stack.AWSRegion)
			o.Write("aws.tf", strings.Replace(o.Read("aws.tf"), "region", "# region", 1))
			o.Unsetenv("AWS_REGION")
		}, ""},
		"assume_role": {func(o keptAlive) {
			newTokenService(o.t, o.OnAWS)
			inProvider(o, `assume_role { role_arn = "arn:aws:iam::123456789012:role/admin" }`)
		}, ""},
		"a default profile alone": {func(o keptAlive) {
			o.WriteProfile("default")
			signOut(o)
		}, "did not begin with keys"},
		"AWS_PROFILE beside keys": {func(o keptAlive) {
			o.WriteProfile("own")
			o.Setenv("AWS_PROFILE", "own")
		}, "AWS_PROFILE is set"},
		"AWS_PROFILE alone": {func(o keptAlive) {
			o.WriteProfile("own")
			o.Setenv("AWS_PROFILE", "own")
			signOut(o)
		}, "AWS_PROFILE is set"},
		"shared files of the provider's": {func(o keptAlive) {
			o.WriteProfile("default")
			inProvider(o, fmt.Sprintf("shared_credentials_files = [%q]", o.Home+"/.aws/credentials"))
		}, "asks for a profile"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := newKeptAlive(t, fixture.AWSParameter)
			c.setUp(o)
			o.Terraform("apply", "-auto-approve").WantCode(0)
			plain := o.Actors(stack.Action("PutParameter"))
			o.Write("main.tf", strings.Replace(fixture.AWSParameter, `"a"`, `"b"`, 1))
			result := o.Tfmend("apply", "-auto-approve").WantCode(0)
			if c.refusal == "" {
				result.WantSilence()
			} else {
				result.WantMessage("serves no AWS keys", c.refusal)
			}
			fixture.WantEqual(t, "writes", len(o.Account.Requests(stack.Action("PutParameter"))), 2)
			fixture.WantEqual(t, "who acted", o.Actors(stack.Action("PutParameter")), plain)
		})
	}
}

// Each version of the s3 backend finds its keys through another SDK, and a provisioner through a third.
func TestKeepAliveServesEachBackendAndProvisioners(t *testing.T) {
	t.Parallel()
	for _, program := range []stack.Program{stack.OldestTerraform, stack.NewestTerraform, stack.OpenTofu} {
		t.Run(program.Name(), func(t *testing.T) {
			t.Parallel()
			p := harness.New(t, program)
			o := keptAlive{fixture.OnAWS{Project: p, Account: p.AWS()}, t}
			o.keepAlive()
			o.Setenv("NO_PROXY", "127.0.0.1")
			o.WriteProfile("default")
			o.Write("main.tf", fmt.Sprintf(`resource "terraform_data" "a" {
  provisioner "local-exec" {
    command = "'%[1]s' sns create-topic --name first && '%[1]s' sns create-topic --name second"
  }
}`, harness.Path(t, stack.AWSCLI)))
			o.S3State(o.Account)
			if program == stack.OldestTerraform {
				o.Write("backend.tf", strings.NewReplacer(
					"endpoints      = {",
					fmt.Sprintf("endpoint = %[1]q\nsts_endpoint = %[1]q\niam_endpoint = %[1]q\n#", o.Account.URL),
					"use_lockfile", "# use_lockfile", "use_path_style",
					"force_path_style").Replace(o.Read("backend.tf")))
			}
			o.Init()
			o.rotate(stack.Action("CreateTopic"))
			o.Tfmend("apply", "-auto-approve").WantCode(0).WantApplies(1).WantSilence()
			fixture.WantEqual(t, "refused requests", o.Account.Requests(stack.ExpiredAWS), nil)
			fixture.WantEqual(t, "writes", o.Account.Landed(), map[string]int{"sns CreateTopic": 2})
			fixture.WantEqual(t, "who acted", o.Actors(stack.AnyAWS), []string{o.Account.Account + "/deploy"})
		})
	}
}

// The AWS CLI refuses exported keys after the end that came with them.
func TestKeysThatAProvisionerExportsGoOnWorking(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	o := keptAlive{fixture.OnAWS{Project: p, Account: p.AWS()}, t}
	o.keepAlive()
	o.Setenv("TFMEND_REFRESH_EVERY", "10m")
	o.Setenv("NO_PROXY", "127.0.0.1")
	o.WriteScript("work", fmt.Sprintf(`eval "$('%[1]s' configure export-credentials --format env)"
sleep 120
'%[1]s' sns create-topic --name late`, harness.Path(t, stack.AWSCLI)))
	o.Write("main.tf", `resource "terraform_data" "a" {
  provisioner "local-exec" { command = "./work" }
}`)
	o.Tfmend("apply", "-auto-approve").WantCode(0).WantApplies(1).WantSilence()
	fixture.WantEqual(t, "writes", o.Account.Landed(), map[string]int{"sns CreateTopic": 1})
}

func TestDestroyOutlivesAnExpiryByDefault(t *testing.T) {
	t.Parallel()
	o := newByDefault(t, awsVPC)
	o.Terraform("apply", "-auto-approve").WantCode(0)
	o.Account.ExpireAt(stack.Action("DeleteVpc"))
	o.Tfmend("destroy", "-auto-approve").WantCode(0).WantApplies(1).WantMessage("the AWS session expired")
	fixture.WantEqual(t, "deletions", o.Account.Landed()["ec2 DeleteVpc"], 1)
	fixture.WantEqual(t, "the state", o.State().Addresses(), nil)
}
