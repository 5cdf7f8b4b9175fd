//go:build unix && faults

package integration

import (
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func TestSilentRetryIsAnnounced(t *testing.T) {
	t.Parallel()
	o := newOnAWS(t, `resource "aws_vpc" "main" { cidr_block = "10.0.0.0/16" }`)
	o.atDefaultRetries()
	o.withS3State()
	o.Terraform("plan", "-out=saved").WantCode(0)
	o.Setenv("AWS_CREDENTIAL_EXPIRATION", time.Now().Add(20*time.Second).Format(time.RFC3339))
	o.aws.ExpireAt(stack.Action("CreateVpc"))

	apply := o.Start(o.TfmendCommand("apply", "saved"))
	apply.Await("may now retry in silence")
	apply.Await("Still creating")
	apply.Signal(syscall.SIGINT)
	result := apply.Wait().WantCode(1).WantApplies(1)
	wantEqual(t, "notices", strings.Count(result.Messages(), "the AWS session expired"), 1)
	wantEqual(t, "the provider kept trying", len(o.aws.Requests(stack.Action("CreateVpc"))) > 2, true)
	wantEqual(t, "the state is locked", o.aws.Locked(), false)
	wantEqual(t, "errored.tfstate is left", o.Exists("errored.tfstate"), false)
}

func TestEndOfASessionThatIsNotKeptAliveIsExplained(t *testing.T) {
	t.Parallel()
	o := newByDefault(t, awsVPC+`
resource "terraform_data" "a" {
  provisioner "local-exec" { command = "true" }
}`)
	o.aws.ExpireAt(stack.Action("CreateVpc"))
	apply := o.Start(o.TfmendCommand("apply", "-auto-approve"))
	apply.Await("main.tf runs a program, which may read the keys or a profile; TFMEND_REFRESH_EVERY=10m")
	wantEqual(t, "runs of the command", o.refreshes(), 0)
	apply.Signal(syscall.SIGINT)
	apply.Wait().WantCode(1).WantApplies(1)
}

func TestApplyOutlivesItsSessionsByDefault(t *testing.T) {
	t.Parallel()
	const life = 16 * time.Second
	setUp := func() keptAlive {
		o := keptAlive{newByDefault(t, harness.AWSStack), t}
		o.Setenv("TFMEND_REFRESH_COMMAND", "cat ../keys.json")
		o.S3State(o.aws)
		o.atDefaultRetries()
		o.Init()
		return o
	}
	unbroken := setUp().trial(nil, "-auto-approve", "-parallelism=1").Unbroken()

	o, done := setUp(), make(chan struct{})
	var issuing sync.WaitGroup
	harness.Tfmend(t) // it is built before the clock starts
	run := o.trial(func() {
		o.Setenv("AWS_CREDENTIAL_EXPIRATION", o.aws.EndIn(o.aws.Session(), life).Format(time.RFC3339))
		// Whenever the command runs, it prints a session that has just begun.
		issuing.Go(func() {
			for tick := time.Tick(time.Second); ; {
				next := o.aws.NewSession(o.aws.Account, "deploy")
				o.offerUntil(next, o.aws.EndIn(next, life))
				select {
				case <-done:
					return
				case <-tick:
				}
			}
		})
		o.aws.After(func(r stack.AWSRequest) bool { return r.Write && !o.aws.ForState(r) },
			func() { time.Sleep(life / 2) })
	}, "-auto-approve", "-parallelism=1").Mended()
	close(done)
	issuing.Wait()

	run.WantCode(0).WantApplies(1).WantSilence()
	wantEqual(t, "refused requests", o.aws.Requests(stack.ExpiredAWS), nil)
	sessions := map[stack.AWSSession]bool{}
	for _, r := range o.aws.Requests(stack.AnyAWS) {
		sessions[r.Session] = true
	}
	t.Logf("%d writes, %d sessions", len(run.Landed()), len(sessions))
	wantEqual(t, "more than three sessions were used", len(sessions) > 3, true)
	o.aws.Expire() // the test needs a live session to read the state
	o.aws.SignIn()
	run.WantSame(unbroken)
}

// The s3 backend and the AWS provider log the answers of a server of keys.
func TestKeysStayOutOfTerraformsDebugLog(t *testing.T) {
	t.Parallel()
	o := newByDefault(t, awsParameter).withS3State()
	o.Unsetenv("TEST_AWS_FRONT")
	apply := []string{"apply", "-auto-approve"}
	run := func(args ...string) harness.Result {
		return o.Tfmend(args...).WantCode(0).WantHidden(o.aws.Session().SecretAccessKey, o.aws.Session().Token)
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
		for name := range o.aws.Session().Env() {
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
			o.writeProfile("default")
			o.Write(o.Home+"/.aws/config", o.Read(o.Home+"/.aws/credentials")+"region = "+stack.AWSRegion)
			o.Write("aws.tf", strings.Replace(o.Read("aws.tf"), "region", "# region", 1))
			o.Unsetenv("AWS_REGION")
		}, ""},
		"assume_role": {func(o keptAlive) {
			newTokenService(o.t, o.onAWS)
			inProvider(o, `assume_role { role_arn = "arn:aws:iam::123456789012:role/admin" }`)
		}, ""},
		"a default profile alone": {func(o keptAlive) {
			o.writeProfile("default")
			signOut(o)
		}, "did not begin with keys"},
		"AWS_PROFILE beside keys": {func(o keptAlive) {
			o.writeProfile("own")
			o.Setenv("AWS_PROFILE", "own")
		}, "AWS_PROFILE is set"},
		"AWS_PROFILE alone": {func(o keptAlive) {
			o.writeProfile("own")
			o.Setenv("AWS_PROFILE", "own")
			signOut(o)
		}, "AWS_PROFILE is set"},
		"shared files of the provider's": {func(o keptAlive) {
			o.writeProfile("default")
			inProvider(o, fmt.Sprintf("shared_credentials_files = [%q]", o.Home+"/.aws/credentials"))
		}, "asks for a profile"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := newKeptAlive(t, awsParameter)
			c.setUp(o)
			o.Terraform("apply", "-auto-approve").WantCode(0)
			plain := o.actors(stack.Action("PutParameter"))
			o.Write("main.tf", strings.Replace(awsParameter, `"a"`, `"b"`, 1))
			result := o.Tfmend("apply", "-auto-approve").WantCode(0)
			if c.refusal == "" {
				result.WantSilence()
			} else {
				result.WantMessage("serves no AWS keys", c.refusal)
			}
			wantEqual(t, "writes", len(o.aws.Requests(stack.Action("PutParameter"))), 2)
			wantEqual(t, "who acted", o.actors(stack.Action("PutParameter")), plain)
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
			o := keptAlive{onAWS{p, p.AWS()}, t}
			o.keepAlive()
			o.Setenv("NO_PROXY", "127.0.0.1")
			o.writeProfile("default")
			o.Write("main.tf", fmt.Sprintf(`resource "terraform_data" "a" {
  provisioner "local-exec" {
    command = "'%[1]s' sns create-topic --name first && '%[1]s' sns create-topic --name second"
  }
}`, harness.Path(t, stack.AWSCLI)))
			o.S3State(o.aws)
			if program == stack.OldestTerraform {
				o.Write("backend.tf", strings.NewReplacer(
					"endpoints      = {",
					fmt.Sprintf("endpoint = %[1]q\nsts_endpoint = %[1]q\niam_endpoint = %[1]q\n#", o.aws.URL),
					"use_lockfile", "# use_lockfile", "use_path_style",
					"force_path_style").Replace(o.Read("backend.tf")))
			}
			o.Init()
			o.rotate(stack.Action("CreateTopic"))
			o.Tfmend("apply", "-auto-approve").WantCode(0).WantApplies(1).WantSilence()
			wantEqual(t, "refused requests", o.aws.Requests(stack.ExpiredAWS), nil)
			wantEqual(t, "writes", o.aws.Landed(), map[string]int{"sns CreateTopic": 2})
			wantEqual(t, "who acted", o.actors(stack.AnyAWS), []string{o.aws.Account + "/deploy"})
		})
	}
}

func TestDeadTokenIsRenewedFirstOnEachVersion(t *testing.T) {
	t.Parallel()
	testRenewedFirst(t, variant{terraform: stack.OldestTerraform}, stack.JWT, "")
	testRenewedFirst(t, variant{terraform: stack.NewestTerraform}, stack.EKSToken, "KUBE_TOKEN")
}

func TestRenewingFirstKeepsTheChecksOfAResume(t *testing.T) {
	t.Parallel()
	deployed := func(t *testing.T) stalePlan {
		t.Parallel()
		p := newStalePlan(t, plainOutput, stack.JWT, stack.Kubernetes)
		p.deploy()
		return p
	}
	t.Run("a stale plan", func(t *testing.T) {
		p := deployed(t)
		p.savePlan("-var=value=new")
		p.expire()
		p.deploy("-var=value=newer")
		p.mend("apply", "saved").WantCode(1).WantOutput("Saved plan is stale")
		wantEqual(t, "the value in the cluster", p.k.Value("app"), "newer")
	})
	t.Run("another object under the same name", func(t *testing.T) {
		p := deployed(t)
		p.savePlan("-var=value=new")
		p.expire()
		p.k.Delete("configmaps", "app")
		p.k.Create("configmaps", stack.Object{Metadata: stack.Metadata{Name: "app"}})
		p.mend("apply", "saved").WantCode(1).WantApplies(0).WantMessage("not applying", "somewhere else")
	})
	t.Run("a change that stores the token", func(t *testing.T) {
		p := deployed(t)
		p.Write("more.tf", configMap("copy", "data.local_sensitive_file.token.content", ""))
		p.savePlan()
		p.expire()
		p.mend("apply", "saved").WantCode(1).WantApplies(0).WantMessage("not applying", "reads a renewed value")
	})
	t.Run("a data source that gives the same token", func(t *testing.T) {
		p := deployed(t)
		p.savePlan("-var=value=new")
		p.mend("apply", "saved").WantCode(0).WantMessage("still gives a token that has run out",
			"leaving it to Terraform")
		wantEqual(t, "the value in the cluster", p.k.Value("app"), "new")
	})
}

// The AWS CLI refuses exported keys after the end that came with them.
func TestKeysThatAProvisionerExportsGoOnWorking(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	o := keptAlive{onAWS{p, p.AWS()}, t}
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
	wantEqual(t, "writes", o.aws.Landed(), map[string]int{"sns CreateTopic": 1})
}
