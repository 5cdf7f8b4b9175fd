//go:build unix

package integration

import (
	"fmt"
	"strings"
	"testing"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
	"tfmend/rules"
)

const busyRule = `rule "busy" { match = "the build server is (busy|full)" }` + "\n"

// busyStep follows a finished step, and fails until it has been tried so many times.
func busyStep(tries int) string {
	return countedStep("first", "1") + fmt.Sprintf(`
resource "terraform_data" "busy" {
  depends_on = [terraform_data.first]
  provisioner "local-exec" {
    command = "echo >>busy.runs; [ $(wc -l <busy.runs) -ge %d ] || { cat answer; exit 1; }"
  }
}`, tries)
}

func newBusyProject(t *testing.T, tries int, teamFile string) scenario {
	s := scenario{Project: harness.New(t, stack.Terraform), t: t}
	s.Write("main.tf", busyStep(tries))
	s.Write("answer", "the build server is busy\n")
	s.Write("../.tfmend.hcl", teamFile)
	return s
}

func TestTeamRuleRetriesOnce(t *testing.T) {
	t.Parallel()
	s := newBusyProject(t, 2, busyRule)
	s.mend("apply", "-auto-approve").WantCode(0).WantApplies(2).WantMessage("terraform_data.busy", "rule busy")
	wantEqual(t, "runs", []int{s.runs("first"), s.runs("busy")}, []int{1, 2})

	s = newBusyProject(t, 3, busyRule)
	failed := s.mend("apply", "-auto-approve").WantCode(1).WantApplies(2).WantMessage("only once")
	wantEqual(t, "runs", []int{s.runs("first"), s.runs("busy")}, []int{1, 2})
	for _, v := range jsonLines[rules.Verdict](t, explain(s.Project, failed.Stderr, "-json").WantOutput("busy")) {
		wantEqual(t, "the verdict", fmt.Sprint(v.Rule, " ", v.Address, " ", v.Retry), "busy terraform_data.busy true")
	}
}

func TestTeamRuleReplacesUnderSavedPlanOnlyWhatIsListed(t *testing.T) {
	t.Parallel()
	s := newBusyProject(t, 2, busyRule)
	s.mend("apply", bySavedPlan(s)...).WantCode(1).WantApplies(1).WantMessage("terraform_data.busy", "replace_tainted")

	s = newBusyProject(t, 2, busyRule+`replace_tainted = ["terraform_data"]`)
	s.mend("apply", bySavedPlan(s)...).WantCode(0).WantApplies(2)
	wantEqual(t, "runs", []int{s.runs("first"), s.runs("busy")}, []int{1, 2})
}

func TestSkippedTeamRuleDoesNotRetry(t *testing.T) {
	t.Parallel()
	s := newBusyProject(t, 4, busyRule+`skip = ["busy"]`)
	s.mend("apply", "-auto-approve").WantCode(1).WantApplies(1).WantSilence()
	s.Setenv("TFMEND_SKIP", "all")
	s.mend("apply", "-auto-approve").WantCode(1).WantApplies(1).WantSilence()
	// The variable takes the place of the file's list.
	s.Setenv("TFMEND_SKIP", "null-identity, helm-pending")
	s.mend("apply", "-auto-approve").WantCode(0).WantApplies(2)
}

func TestSkipTurnsOffBuiltInRules(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	p.UseTerraform(p.WriteScript("../expired", `printf '\nError: ExpiredToken: too late\n' >&2; exit 1`))
	p.Write("terraform.tfstate", damagedPodState)

	p.Setenv("TFMEND_SKIP", "credential-expiry,null-identity")
	skipped := p.Tfmend("plan").WantCode(1).WantSilence()
	wantEqual(t, "plans", skipped.Calls.Count("plan"), 1)
	wantEqual(t, "the state", p.Read("terraform.tfstate"), damagedPodState)
	explain(p, skipped.Stderr).WantOutput("unknown (not retried)")

	p.Setenv("TFMEND_SKIP", "credential-expirey")
	typo := p.Tfmend("plan").WantCode(1).WantMessage("TFMEND_SKIP", "credential-expirey", "among null-identity")
	wantEqual(t, "calls", typo.Calls, nil)

	p.Unsetenv("TFMEND_SKIP")
	wantEqual(t, "plans", p.Tfmend("plan").WantCode(1).WantMessage(damagedPod).Calls.Count("plan"), 2)
}

func TestBadTeamFileRunsNothing(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	payload := p.WriteScript("payload", "echo >ran")
	files := map[string]string{
		`skip = "null-identity"`:        "list of strings",
		`skip = ["nul-identity"]`:       "among null-identity",
		`rule "a" { match = "(" }`:      "regular expression",
		`rule "a" { match = ".*" }`:     "every error",
		`rule "a" { match = "a"`:        ".tfmend.hcl:1",
		`rule "a" { command = "true" }`: "allowed are skip",
	}
	for _, key := range strings.Fields("terraform mirror mirror_key refresh_command cluster_change backup_dir") {
		files[fmt.Sprintf("%s = %q", key, payload)] = `"` + key + `" is not expected here`
	}
	for content, cause := range files {
		p.Write(".tfmend.hcl", content)
		refused := p.Tfmend("apply", "-auto-approve").WantCode(1).WantMessage(p.Path(".tfmend.hcl"), cause)
		wantEqual(t, "calls", refused.Calls, nil)
	}
	// A command that is only handed over does not read the file.
	p.Tfmend("fmt").WantCode(0).WantSilence()
	wantEqual(t, "the file's command ran", p.Exists("ran"), false)
}

func TestInitNamesFaultyProviders(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	p.Require(stack.Local)
	p.Tfmend("init").WantCode(0).WantSilence()

	p.Require(stack.Kubernetes)
	p.Remove(".terraform.lock.hcl")
	const notice = "tfmend: hashicorp/kubernetes 2.38.0 stores a null identity when a create fails, which breaks every later plan; fixed in 3.2.1"
	wantEqual(t, "standard error", p.Tfmend("init").WantCode(0).Stderr, notice+"\n")
	wantEqual(t, "the stream's messages", p.Tfmend("init", "-json").WantCode(0).WantStream().Messages(), notice)
	p.Tfmend("mend", "doctor").WantCode(0).WantOutput(strings.TrimPrefix(notice, "tfmend: "))
}
