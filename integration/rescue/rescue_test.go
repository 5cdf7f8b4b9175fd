//go:build unix

package rescue

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func TestRescue(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		run  func(*testing.T, stack.Program, fixture.BackendKind)
		kind fixture.BackendKind
	}{
		"after an interrupt on s3":              {fixture.RescueAfterAnInterrupt, fixture.OnS3},
		"beside an unknown error on kubernetes": {fixture.RescueBesideAnUnknownError, fixture.OnKubernetes},
		"after a second expiry on http":         {fixture.RescueAfterASecondExpiry, fixture.OnHTTP},
		"by a later command on GitLab":          {fixture.RescueLater, fixture.OnGitLab},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test.run(t, stack.Terraform, test.kind)
		})
	}
}

func TestOnlyASecondInterruptEndsARescue(t *testing.T) {
	t.Parallel()
	for _, interrupts := range []int{1, 2} {
		o := fixture.NewOnBackend(t, stack.Terraform, fixture.OnHTTP, fixture.PausedStep("once"))
		// The command notes each of its starts, and waits.
		o.Setenv("TFMEND_REFRESH_COMMAND",
			"if [ -e 1 ]; then : >2; else : >1; fi; until [ -e go ]; do sleep 0.05; done; "+o.Renew)
		o.Setenv("TFMEND_REFRESH_TIMEOUT", "5m")
		apply := o.ApplyUntilPaused()
		o.Expire()
		o.Write("once.go", "")
		o.AwaitFile("1")
		apply.Signal(syscall.SIGINT)
		o.AwaitFile("2")

		if interrupts == 1 {
			o.Write("go", "")
			apply.Wait().WantCode(1).WantApplies(1).WantMessage("interrupt again", "pushed errored.tfstate")
		} else {
			apply.Signal(syscall.SIGINT)
			stopped := apply.Wait().WantCode(1).WantMessage("terraform mend rescue")
			fixture.WantEqual(t, "calls to Terraform: a pull and the apply", len(stopped.Calls), 2)
			o.SignIn()
			o.Tfmend("mend", "rescue", "-auto-approve").WantCode(0)
		}
		o.WantRescued("terraform_data.once")
	}
}

func TestRescueWithNoRefreshCommand(t *testing.T) {
	t.Parallel()
	var aws *harness.AWS
	o := fixture.NewOnBackend(t, stack.Terraform, func(p *harness.Project) (func(), func() string) {
		aws = p.AWS()
		p.S3State(aws)
		return aws.Expire, aws.RefreshCommand
	}, fixture.PausedStep("once"))
	process := o.WriteScript("keys", `eval "$(`+aws.RefreshCommand()+`)"
printf '{"Version": 1, "AccessKeyId": "%s", "SecretAccessKey": "%s", "SessionToken": "%s"}' \
  "$AWS_ACCESS_KEY_ID" "$AWS_SECRET_ACCESS_KEY" "$AWS_SESSION_TOKEN"`)
	o.Write(o.Home+"/.aws/config", "[default]\ncredential_process = "+process+"\n")
	for _, name := range []string{"TFMEND_REFRESH_COMMAND", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY",
		"AWS_SESSION_TOKEN"} {
		o.Unsetenv(name)
	}

	apply := o.ApplyUntilPaused()
	o.Expire()
	o.Write("once.go", "")

	apply.Wait().WantCode(0).WantMessage("pushed errored.tfstate", "released")
	o.WantRescued("terraform_data.once")
	fixture.WantEqual(t, "runs of the step", o.Runs("once"), 1)
}

func TestMendRescue(t *testing.T) {
	t.Parallel()
	var server *harness.HTTPState
	o := fixture.NewOnBackend(t, stack.Terraform, func(p *harness.Project) (func(), func() string) {
		server = p.HTTPState()
		return fixture.ByPassword(server)
	}, fixture.CountedStep("gone", "1")+`resource "terraform_data" "changed" { input = "old" }`)
	o.Tfmend("mend", "rescue").WantCode(0).WantMessage("nothing to rescue")
	o.Deploy()
	before := o.State()
	o.Write("main.tf", fixture.PausedStep("once")+`resource "terraform_data" "changed" { input = "a-secret" }`)
	o.Strand()
	o.Terraform("plan").WantCode(1).WantOutput("Error acquiring the state lock")
	o.Tfmend("plan").WantCode(1).WantMessage("left from an earlier run", "terraform mend rescue")
	lock, writes, file := server.Holder(), len(server.Versions()), o.Read("errored.tfstate")
	answer := func(text string) harness.Result {
		rescue := o.Start(o.TfmendCommand("mend", "rescue"))
		rescue.Await("Enter a value")
		rescue.Type(text + "\n")
		return rescue.Wait()
	}

	o.Tfmend("mend", "rescue", "-dry-run").WantCode(0).WantHidden("a-secret").WantOutput(
		"~ terraform_data.changed", "- terraform_data.gone", "+ terraform_data.once",
		"Would push errored.tfstate and release", lock)
	answer("y").WantCode(1).WantMessage("not approved")
	o.Tfmend("mend", "rescue").WantCode(1).WantMessage("not approved") // it has no input
	o.Write("errored.tfstate", strings.Replace(file, "a-secret", "edited", 1))
	o.Tfmend("mend", "rescue", "-auto-approve").WantCode(1).WantMessage("no record", "is kept").
		WantOutput("+ terraform_data.once")
	o.Write("errored.tfstate", file[:len(file)/2])
	o.Tfmend("mend", "rescue", "-auto-approve").WantCode(1).WantMessage("cut short")
	o.Write("errored.tfstate", file)
	fixture.WantEqual(t, "the lock", server.Holder(), lock)
	fixture.WantEqual(t, "writes", len(server.Versions()), writes)

	answer("yes").WantCode(0).WantMessage("pushed errored.tfstate", "released", lock)
	o.WantRescued("terraform_data.changed", "terraform_data.once")
	fixture.WantEqual(t, "files left in the backup directory", len(o.Backups()), 1)
	fixture.WantEqual(t, "the backup", o.Read(o.Backups()[0]), before.Raw)
	o.Tfmend("mend", "rescue").WantCode(0).WantMessage("nothing to rescue")
}

func TestMendRescueRefuses(t *testing.T) {
	t.Parallel()
	var server *harness.HTTPState
	o := fixture.NewOnBackend(t, stack.Terraform, func(p *harness.Project) (func(), func() string) {
		server = p.HTTPState()
		return fixture.ByPassword(server)
	}, fixture.CountedStep("first", "1"))
	o.Deploy()
	o.Write("once.tf", fixture.PausedStep("once"))
	o.Strand()
	other, start, file := o.Colleague(), o.State().Raw, o.Read("errored.tfstate")
	wantRefusal := func(why string) {
		t.Helper()
		lock, writes := server.Holder(), len(server.Versions())
		fixture.WantNoLockBroken(t, o.Tfmend("mend", "rescue", "-auto-approve").WantCode(1).
			WantMessage(why, "errored.tfstate is kept"))
		fixture.WantEqual(t, "the lock", server.Holder(), lock)
		fixture.WantEqual(t, "writes", len(server.Versions()), writes)
		fixture.WantEqual(t, "the file", o.Read("errored.tfstate"), file)
	}
	overwrite := func(state string) {
		other.Write("pushed", state)
		other.Terraform("state", "push", "-force", "-lock=false", "pushed").WantCode(0)
	}

	// The lock is still the run's, and a colleague does as Terraform suggests.
	other.ApplyTheirs("-lock=false")
	wantRefusal("moved on")
	overwrite(strings.Replace(start, `"lineage": "`, `"lineage": "other-`, 1))
	wantRefusal("another lineage")

	// The same user on the same machine breaks the lock, and takes a new one.
	other.Terraform("force-unlock", "-force", server.Holder()).WantCode(0)
	waiting := other.Start(other.TerraformCommand(fixture.Theirs...))
	waiting.Await(fixture.ApprovalPrompt)
	wantRefusal("is not provably this run's")
	waiting.Type("no\n")
	waiting.Wait().WantCode(1)
}

// Before 1.15 Terraform does not say who holds an http backend's lock, so tfmend asks the server.
func TestACancelledJobsLockIsExplained(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	server := p.HTTPState()
	p.Write("main.tf", fixture.CountedStep("step", "1"))
	p.Init()
	server.LockAs(fmt.Sprintf(`{"ID": "theirs", "Operation": "OperationTypePlan", "Who": "ci@runner-7", "Created": %q}`,
		time.Now().Add(-5*time.Hour).Format(time.RFC3339)))
	added := fixture.KeepRecord(t, p)

	fixture.WantNoLockBroken(t, p.Tfmend("plan").WantCode(1).
		WantMessage("theirs was taken by ci@runner-7 5 hours ago", "for a plan, which changes nothing"))
	fixture.WantEqual(t, "the record", added()[0].Events, []fixture.RecordedEvent{{Rule: "state-locked", Address: "", Action: "explained"}})
	p.Tfmend("mend", "rescue", "-auto-approve").WantCode(0).WantMessage("nothing to rescue")
	p.Setenv("TFMEND_SKIP", "state-locked")
	p.Tfmend("plan").WantCode(1).WantSilence()

	fixture.WantEqual(t, "the lock", server.Holder(), "theirs")
}
