//go:build unix

package commands

import (
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func TestRecordHasEachOutcome(t *testing.T) {
	t.Parallel()
	const secret = "hunter2-of-the-vault"
	s := fixture.NewBusyProject(t, 2, fixture.BusyRule+`replace_tainted = ["terraform_data"]`)
	s.Write("../.git", "gitdir: elsewhere")
	s.Write("variables.tf", `variable "password" {}`)
	s.Setenv("TF_CLI_ARGS_plan", "-var=password="+secret)
	s.Setenv("TFMEND_REFRESH_COMMAND", "echo TOKEN="+secret)
	added := fixture.KeepRecord(t, s.Project)
	want := func(summary string, events ...fixture.RecordedEvent) {
		t.Helper()
		runs := added()
		if len(runs) != 1 {
			t.Fatalf("want one new line for %q, got %v", summary, runs)
		}
		run := runs[0]
		fixture.WantEqual(t, "the run", fmt.Sprint(run.Dir, " ", run.Command, " ", run.Exit, " ", run.Outcome), summary)
		fixture.WantEqual(t, "the events of "+summary, run.Events, events)
	}
	busy := func(action string) fixture.RecordedEvent {
		return fixture.RecordedEvent{Rule: "busy", Address: "terraform_data.busy", Action: action}
	}

	s.Tfmend("plan", "-detailed-exitcode").WantCode(2).WantSilence()
	want("project plan 2 healthy")
	s.Write("answer", "the build server is busy: "+secret)
	s.Tfmend("apply", "-auto-approve", "-var=password="+secret).WantCode(0)
	want("project apply 0 recovered", busy("renewed"), busy("retried"), busy("replaced"))

	s.Remove("busy.runs")
	s.Setenv("TFMEND_RETRIES", "0")
	s.Tfmend("apply", "-auto-approve", "-json", "-var=password="+secret, "-replace=terraform_data.busy").
		WantCode(1).WantStream()
	want("project apply 1 stopped")
	s.Tfmend("plan", "-var=undeclared="+secret).WantCode(1).WantSilence()
	want("project plan 1 failed")

	s.Write("terraform.tfstate", fixture.DamagedState(1))
	fromAbove := s.TfmendCommand("-chdir=project", "plan")
	fromAbove.Dir = s.Path("..")
	s.Run(fromAbove).WantCode(0)
	want("project plan 0 mended", fixture.RecordedEvent{Rule: "null-identity", Address: "terraform_data.old[0]", Action: "removed-identity"})

	s.Tfmend("version").WantCode(0)
	s.Tfmend("plan", "-help").WantCode(0)
	s.Tfmend("mend", "docter").WantCode(1)
	s.Setenv("TFMEND_OBSERVE", "perhaps")
	s.Tfmend("init").WantCode(1).WantMessage("TFMEND_OBSERVE", "1 or 0")
	want("project init 1 failed")

	s.Unsetenv("TFMEND_OBSERVE")
	fixture.WantEqual(t, "the record holds the secret", strings.Contains(s.Read("../runs.jsonl"), secret), false)
	s.Tfmend("mend", "report", "../runs.jsonl").WantCode(0).WantSilence().
		WantOutput("Runs: 6", "busy retried 1 1", "project 6 1 1 1 1 2")
}

// withIdleTerraform returns a project whose Terraform does nothing, and succeeds.
func withIdleTerraform(t *testing.T) *harness.Project {
	p := harness.New(t, stack.Terraform)
	idle, err := exec.LookPath("true")
	if err != nil {
		t.Fatal(err)
	}
	p.UseTerraform(idle)
	return p
}

// Each line is several pages long, which is more than a pipe would keep whole.
func TestRecordIsWholeWhenFiftyRunsAppend(t *testing.T) {
	t.Parallel()
	p := withIdleTerraform(t)
	added := fixture.KeepRecord(t, p)
	p.Write("terraform.tfstate", fixture.DamagedState(300))
	p.Setenv("TFMEND_OBSERVE", "1")
	p.Setenv("TFMEND_TERRAFORM", p.WriteScript("together", "echo started; read go; exit 0"))
	var plans []*harness.Process
	for range 50 {
		plans = append(plans, p.Start(p.TfmendCommand("plan")))
	}
	for _, plan := range plans {
		plan.Await("started")
	}
	for _, plan := range plans {
		plan.Type("\n")
	}
	for _, plan := range plans {
		plan.Wait().WantCode(0)
	}
	runs := added()
	fixture.WantEqual(t, "lines", len(runs), 50)
	for _, run := range runs {
		fixture.WantEqual(t, "events in a line", len(run.Events), 300)
	}
}

func TestUnwritableRecordIsOneWarning(t *testing.T) {
	t.Parallel()
	p := withIdleTerraform(t)
	if err := syscall.Mkfifo(p.Path("unread-pipe"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{"absent/runs.jsonl", ".", "unread-pipe", "/dev/full"} {
		p.Setenv("TFMEND_RECORD", path)
		r := p.Tfmend("apply", "-auto-approve").WantCode(0).WantMessage("TFMEND_RECORD", path)
		fixture.WantEqual(t, "lines on stderr", strings.Count(r.Stderr, "\n"), 1)
	}
}

const sampleRecord = `{"format":1,"time":"2026-03-02T09:00:00Z","dir":"live/dev","command":"plan","exit":0,"seconds":3,"outcome":"healthy","events":[]}
{"format":1,"time":"2026-03-01T10:30:00+02:00","dir":"live/prod","command":"apply","exit":0,"seconds":41.2,"outcome":"recovered","events":[{"rule":"failed-update","address":"helm_release.a","action":"restored"},{"rule":"failed-update","address":"helm_release.b","action":"restored"},{"rule":"credential-expiry","address":"","action":"retried"}]}
{"format":1,"time":"2026-03-04T17:00:00Z","dir":"live/prod","command":"apply","exit":0,"seconds":9,"outcome":"recovered","events":[{"rule":"credential-expiry","address":"","action":"retried"}]}
{"format":1,"time":"2026-03-03T09:00:00Z","dir":"live/dev","command":"plan","exit":1,"seconds":1,"outcome":"failed","events":[]}
`

const sampleReport = `Runs: 4, from 2026-03-01 08:30:00 to 2026-03-04 17:00:00 UTC

OUTCOME    RUNS  SHARE  MEANING
healthy    1     25.0%  tfmend did nothing
mended     0     0.0%   it edited the state, and no retry was needed
recovered  2     50.0%  it got past a failure
stopped    0     0.0%   a known failure that it did not get past
failed     1     25.0%  an error that no rule knows

RULE               ACTION    RUNS  EVENTS
credential-expiry  retried   2     2
failed-update      restored  1     2

DIRECTORY  RUNS  HEALTHY  MENDED  RECOVERED  STOPPED  FAILED
live/prod  2     0        0       2          0        0
live/dev   2     1        0       0          0        1
`

func TestMendReport(t *testing.T) {
	t.Parallel()
	p := withIdleTerraform(t)
	lines := strings.SplitAfter(sampleRecord, "\n")
	p.Write("clean", sampleRecord)
	p.Write("first", lines[0])
	p.Write("rest", strings.Join(lines[1:], ""))
	p.Write("edited", "\uFEFF# March\r\n\r\n"+strings.ReplaceAll(strings.TrimSpace(sampleRecord), "\n", "\r\n"))
	p.Write("utf-16", "\xff\xfe"+strings.Join(strings.Split(sampleRecord, ""), "\x00")+"\x00")
	for _, files := range []string{"clean", "first rest", "edited", "utf-16", "first -"} {
		cmd := p.TfmendCommand(strings.Fields("mend report " + files)...)
		cmd.Stdin = strings.NewReader(p.Read("rest"))
		fixture.WantEqual(t, "the report on "+files, p.Run(cmd).WantCode(0).WantSilence().Stdout, sampleReport)
	}

	p.Write("torn", lines[0]+lines[1][:200]+lines[1]+lines[2]+`{"format":2,"outcome":{}}`+"\n{}\n"+lines[3]+lines[3][:20])
	torn := p.Tfmend("mend", "report", "torn").WantCode(0).
		WantMessage("torn: passed over line 2 and 2 more", "line 4: written in the format")
	fixture.WantEqual(t, "the report on a torn file", torn.Stdout, sampleReport)

	fixture.WantEqual(t, "the JSON", p.Tfmend("mend", "report", "first", "-json", "first").WantCode(0).Stdout,
		`{"runs": 2, "from": "2026-03-02T09:00:00Z", "to": "2026-03-02T09:00:00Z", `+
			`"outcomes": {"healthy": 2, "mended": 0, "recovered": 0, "stopped": 0, "failed": 0}, "rules": [], "directories": `+
			`[{"dir": "live/dev", "runs": 2, `+
			`"outcomes": {"healthy": 2, "mended": 0, "recovered": 0, "stopped": 0, "failed": 0}}]}`+"\n")

	p.Write("odd", strings.Replace(lines[0], "live/dev", `a\tb\n\u001b[2J`, 1))
	p.Tfmend("mend", "report", "odd").WantCode(0).WantOutput("a b [2J 1 1 0 0 0 0")
	p.Write("empty", "")
	p.Tfmend("mend", "report", "empty").WantCode(0).WantOutput("No runs")
	p.Write("endless", strings.Repeat("x", 17<<20))
	p.Tfmend("mend", "report", "endless").WantCode(1).WantMessage("endless", "line 1", "16 MiB")
	p.Tfmend("mend", "report", "clean", "absent").WantCode(1).WantMessage("absent")
	p.Tfmend("mend", "report").WantCode(1).WantMessage("FILE is missing")
}
