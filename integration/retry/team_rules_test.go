//go:build unix

package retry

import (
	"fmt"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
	"tfmend/rules"
)

func TestTeamRuleRetriesOnce(t *testing.T) {
	t.Parallel()
	s := fixture.NewBusyProject(t, 2, fixture.BusyRule)
	s.Mend("apply", "-auto-approve").WantCode(0).WantApplies(2).WantMessage("terraform_data.busy", "rule busy")
	fixture.WantEqual(t, "runs", []int{s.Runs("first"), s.Runs("busy")}, []int{1, 2})

	s = fixture.NewBusyProject(t, 3, fixture.BusyRule)
	failed := s.Mend("apply", "-auto-approve").WantCode(1).WantApplies(2).WantMessage("only once")
	fixture.WantEqual(t, "runs", []int{s.Runs("first"), s.Runs("busy")}, []int{1, 2})
	for _, v := range fixture.JSONLines[rules.Verdict](t, fixture.Explain(s.Project, failed.Stderr, "-json").WantOutput("busy")) {
		fixture.WantEqual(t, "the verdict", fmt.Sprint(v.Rule, " ", v.Address, " ", v.Retry), "busy terraform_data.busy true")
	}
}

func TestTeamRuleReplacesUnderSavedPlanOnlyWhatIsListed(t *testing.T) {
	t.Parallel()
	s := fixture.NewBusyProject(t, 2, fixture.BusyRule)
	s.Mend("apply", fixture.BySavedPlan(s)...).WantCode(1).WantApplies(1).WantMessage("terraform_data.busy", "replace_tainted")

	s = fixture.NewBusyProject(t, 2, fixture.BusyRule+`replace_tainted = ["terraform_data"]`)
	s.Mend("apply", fixture.BySavedPlan(s)...).WantCode(0).WantApplies(2)
	fixture.WantEqual(t, "runs", []int{s.Runs("first"), s.Runs("busy")}, []int{1, 2})
}

func TestSkippedTeamRuleDoesNotRetry(t *testing.T) {
	t.Parallel()
	s := fixture.NewBusyProject(t, 4, fixture.BusyRule+`skip = ["busy"]`)
	s.Mend("apply", "-auto-approve").WantCode(1).WantApplies(1).WantSilence()
	s.Setenv("TFMEND_SKIP", "all")
	s.Mend("apply", "-auto-approve").WantCode(1).WantApplies(1).WantSilence()
	// The variable takes the place of the file's list.
	s.Setenv("TFMEND_SKIP", "null-identity, helm-pending")
	s.Mend("apply", "-auto-approve").WantCode(0).WantApplies(2)
}

func TestSkipTurnsOffBuiltInRules(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	p.UseTerraform(p.WriteScript("../expired", `printf '\nError: ExpiredToken: too late\n' >&2; exit 1`))
	p.Write("terraform.tfstate", fixture.DamagedPodState)

	p.Setenv("TFMEND_SKIP", "credential-expiry,null-identity")
	skipped := p.Tfmend("plan").WantCode(1).WantSilence()
	fixture.WantEqual(t, "plans", skipped.Calls.Count("plan"), 1)
	fixture.WantEqual(t, "the state", p.Read("terraform.tfstate"), fixture.DamagedPodState)
	fixture.Explain(p, skipped.Stderr).WantOutput("unknown (not retried)")

	p.Setenv("TFMEND_SKIP", "credential-expirey")
	typo := p.Tfmend("plan").WantCode(1).WantMessage("TFMEND_SKIP", "credential-expirey", "among null-identity")
	fixture.WantEqual(t, "calls", typo.Calls, nil)

	p.Unsetenv("TFMEND_SKIP")
	fixture.WantEqual(t, "plans", p.Tfmend("plan").WantCode(1).WantMessage(fixture.DamagedPod).Calls.Count("plan"), 2)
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
		fixture.WantEqual(t, "calls", refused.Calls, nil)
	}
	// A command that is only handed over does not read the file.
	p.Tfmend("fmt").WantCode(0).WantSilence()
	fixture.WantEqual(t, "the file's command ran", p.Exists("ran"), false)
}

func TestInitNamesFaultyProviders(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	p.Require(stack.Local)
	p.Tfmend("init").WantCode(0).WantSilence()

	p.Require(stack.Kubernetes)
	p.Remove(".terraform.lock.hcl")
	const notice = "tfmend: hashicorp/kubernetes 2.38.0 stores a null identity when a create fails, which breaks every later plan; fixed in 3.2.1"
	fixture.WantEqual(t, "standard error", p.Tfmend("init").WantCode(0).Stderr, notice+"\n")
	fixture.WantEqual(t, "the stream's messages", p.Tfmend("init", "-json").WantCode(0).WantStream().Messages(), notice)
	p.Tfmend("mend", "doctor").WantCode(0).WantOutput(strings.TrimPrefix(notice, "tfmend: "))
}
