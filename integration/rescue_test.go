//go:build unix

package integration

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// These are the ways in which a run ends with its backend lost and no retry to come.
// One backend goes through each here, and the sweep puts every backend through all.

// The first expiry is a provider's. The second is the backend's, in the retry.
func rescueAfterASecondExpiry(t *testing.T, terraform stack.Program, kind backendKind) {
	var k *harness.Cluster
	o := newOnBackend(t, terraform, func(p *harness.Project) (func(), func() string) {
		k = p.Cluster()
		p.Connect(k, stack.Kubernetes)
		return kind(p)
	}, configMap("app", `"1"`, "")+after("kubernetes_config_map.app", pausedStep("once")))
	k.ExpireAt(stack.Write("/configmaps"))
	apply := o.applyUntilPaused()
	o.expire()
	o.Write("once.go", "")
	apply.Wait().WantCode(1).WantApplies(2).WantMessage("pushed errored.tfstate", "retries only once")
	o.signIn()
	wantEqual(t, "the next plan, which needs the lock", o.Pending(), nil)
	wantEqual(t, "errored.tfstate is left", o.Exists("errored.tfstate"), false)
}

func rescueAfterAnInterrupt(t *testing.T, terraform stack.Program, kind backendKind) {
	o := newOnBackend(t, terraform, kind, countedStep("first", "1")+after("terraform_data.first", pausedStep("once")))
	apply := o.applyUntilPaused()
	o.expire()
	apply.SignalGroup(syscall.SIGINT)
	apply.Wait().WantCode(1).WantApplies(1).WantMessage("pushed errored.tfstate")
	o.wantRescued("terraform_data.first", "terraform_data.once")
}

func rescueBesideAnUnknownError(t *testing.T, terraform stack.Program, kind backendKind) {
	o := newOnBackend(t, terraform, kind, strings.Replace(pausedStep("once"), "done", "done; exit 3", 1))
	apply := o.applyUntilPaused()
	o.expire()
	o.Write("once.go", "")
	apply.Wait().WantCode(1).WantApplies(1).WantOutput("exit status 3").WantMessage("pushed errored.tfstate")
	o.wantRescued("terraform_data.once")
}

// rescueLater shows plain Terraform stuck on the lock, unless that ended with the session.
func rescueLater(t *testing.T, terraform stack.Program, kind backendKind) {
	o := newOnBackend(t, terraform, kind, countedStep("first", "1"))
	o.deploy()
	o.Write("once.tf", pausedStep("once"))
	failed := o.strand()
	wantEqual(t, "the state before the rescue", o.State().Addresses(), []string{"terraform_data.first"})

	o.runAsPrinted(listedCommands(failed)[0] + " -auto-approve").WantCode(0).
		WantOutput("+ terraform_data.once").WantMessage("pushed errored.tfstate")

	o.wantRescued("terraform_data.first", "terraform_data.once")
	wantEqual(t, "the next plan", o.Pending(), nil)
}

func TestRescue(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		run  func(*testing.T, stack.Program, backendKind)
		kind backendKind
	}{
		"after an interrupt on s3":              {rescueAfterAnInterrupt, onS3},
		"beside an unknown error on kubernetes": {rescueBesideAnUnknownError, onKubernetes},
		"after a second expiry on http":         {rescueAfterASecondExpiry, onHTTP},
		"by a later command on GitLab":          {rescueLater, onGitLab},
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
		o := newOnBackend(t, stack.Terraform, onHTTP, pausedStep("once"))
		// The command notes each of its starts, and waits.
		o.Setenv("TFMEND_REFRESH_COMMAND",
			"if [ -e 1 ]; then : >2; else : >1; fi; until [ -e go ]; do sleep 0.05; done; "+o.renew)
		o.Setenv("TFMEND_REFRESH_TIMEOUT", "5m")
		apply := o.applyUntilPaused()
		o.expire()
		o.Write("once.go", "")
		o.awaitFile("1")
		apply.Signal(syscall.SIGINT)
		o.awaitFile("2")

		if interrupts == 1 {
			o.Write("go", "")
			apply.Wait().WantCode(1).WantApplies(1).WantMessage("interrupt again", "pushed errored.tfstate")
		} else {
			apply.Signal(syscall.SIGINT)
			stopped := apply.Wait().WantCode(1).WantMessage("terraform mend rescue")
			wantEqual(t, "calls to Terraform: a pull and the apply", len(stopped.Calls), 2)
			o.signIn()
			o.Tfmend("mend", "rescue", "-auto-approve").WantCode(0)
		}
		o.wantRescued("terraform_data.once")
	}
}

func TestRescueWithNoRefreshCommand(t *testing.T) {
	t.Parallel()
	var aws *harness.AWS
	o := newOnBackend(t, stack.Terraform, func(p *harness.Project) (func(), func() string) {
		aws = p.AWS()
		p.S3State(aws)
		return aws.Expire, aws.RefreshCommand
	}, pausedStep("once"))
	process := o.WriteScript("keys", `eval "$(`+aws.RefreshCommand()+`)"
printf '{"Version": 1, "AccessKeyId": "%s", "SecretAccessKey": "%s", "SessionToken": "%s"}' \
  "$AWS_ACCESS_KEY_ID" "$AWS_SECRET_ACCESS_KEY" "$AWS_SESSION_TOKEN"`)
	o.Write(o.Home+"/.aws/config", "[default]\ncredential_process = "+process+"\n")
	for _, name := range []string{"TFMEND_REFRESH_COMMAND", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY",
		"AWS_SESSION_TOKEN"} {
		o.Unsetenv(name)
	}

	apply := o.applyUntilPaused()
	o.expire()
	o.Write("once.go", "")

	apply.Wait().WantCode(0).WantMessage("pushed errored.tfstate", "released")
	o.wantRescued("terraform_data.once")
	wantEqual(t, "runs of the step", o.runs("once"), 1)
}

func TestMendRescue(t *testing.T) {
	t.Parallel()
	var server *harness.HTTPState
	o := newOnBackend(t, stack.Terraform, func(p *harness.Project) (func(), func() string) {
		server = p.HTTPState()
		return byPassword(server)
	}, countedStep("gone", "1")+`resource "terraform_data" "changed" { input = "old" }`)
	o.Tfmend("mend", "rescue").WantCode(0).WantMessage("nothing to rescue")
	o.deploy()
	before := o.State()
	o.Write("main.tf", pausedStep("once")+`resource "terraform_data" "changed" { input = "a-secret" }`)
	o.strand()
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
	wantEqual(t, "the lock", server.Holder(), lock)
	wantEqual(t, "writes", len(server.Versions()), writes)

	answer("yes").WantCode(0).WantMessage("pushed errored.tfstate", "released", lock)
	o.wantRescued("terraform_data.changed", "terraform_data.once")
	wantEqual(t, "files left in the backup directory", len(o.Backups()), 1)
	wantEqual(t, "the backup", o.Read(o.Backups()[0]), before.Raw)
	o.Tfmend("mend", "rescue").WantCode(0).WantMessage("nothing to rescue")
}

func TestMendRescueRefuses(t *testing.T) {
	t.Parallel()
	var server *harness.HTTPState
	o := newOnBackend(t, stack.Terraform, func(p *harness.Project) (func(), func() string) {
		server = p.HTTPState()
		return byPassword(server)
	}, countedStep("first", "1"))
	o.deploy()
	o.Write("once.tf", pausedStep("once"))
	o.strand()
	other, start, file := o.colleague(), o.State().Raw, o.Read("errored.tfstate")
	wantRefusal := func(why string) {
		t.Helper()
		lock, writes := server.Holder(), len(server.Versions())
		wantNoLockBroken(t, o.Tfmend("mend", "rescue", "-auto-approve").WantCode(1).
			WantMessage(why, "errored.tfstate is kept"))
		wantEqual(t, "the lock", server.Holder(), lock)
		wantEqual(t, "writes", len(server.Versions()), writes)
		wantEqual(t, "the file", o.Read("errored.tfstate"), file)
	}
	overwrite := func(state string) {
		other.Write("pushed", state)
		other.Terraform("state", "push", "-force", "-lock=false", "pushed").WantCode(0)
	}

	// The lock is still the run's, and a colleague does as Terraform suggests.
	other.applyTheirs("-lock=false")
	wantRefusal("moved on")
	overwrite(strings.Replace(start, `"lineage": "`, `"lineage": "other-`, 1))
	wantRefusal("another lineage")

	// The same user on the same machine breaks the lock, and takes a new one.
	other.Terraform("force-unlock", "-force", server.Holder()).WantCode(0)
	waiting := other.Start(other.TerraformCommand(theirs...))
	waiting.Await(approvalPrompt)
	wantRefusal("is not provably this run's")
	waiting.Type("no\n")
	waiting.Wait().WantCode(1)
}

// Before 1.15 Terraform does not say who holds an http backend's lock, so tfmend asks the server.
func TestACancelledJobsLockIsExplained(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	server := p.HTTPState()
	p.Write("main.tf", countedStep("step", "1"))
	p.Init()
	server.LockAs(fmt.Sprintf(`{"ID": "theirs", "Operation": "OperationTypePlan", "Who": "ci@runner-7", "Created": %q}`,
		time.Now().Add(-5*time.Hour).Format(time.RFC3339)))
	added := keepRecord(t, p)

	wantNoLockBroken(t, p.Tfmend("plan").WantCode(1).
		WantMessage("theirs was taken by ci@runner-7 5 hours ago", "for a plan, which changes nothing"))
	wantEqual(t, "the record", added()[0].Events, []recordedEvent{{"state-locked", "", "explained"}})
	p.Tfmend("mend", "rescue", "-auto-approve").WantCode(0).WantMessage("nothing to rescue")
	p.Setenv("TFMEND_SKIP", "state-locked")
	p.Tfmend("plan").WantCode(1).WantSilence()

	wantEqual(t, "the lock", server.Holder(), "theirs")
}
