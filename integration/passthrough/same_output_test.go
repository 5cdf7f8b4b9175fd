//go:build unix

package passthrough

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// healthyModule warns on stdout or, with -var=ok=false, fails on stderr with a
// message long enough to wrap. It never does both, since -json would print them
// in either order. Its last line is badly formatted on purpose.
const healthyModule = `
variable "ok" {
  type    = bool
  default = true
}
resource "terraform_data" "a" {
  input = "é"
  lifecycle {
    precondition {
      condition     = var.ok
      error_message = "This message goes on for long enough that it has to be wrapped on a narrow terminal, and yet it fits on a wide one."
    }
  }
}
check "warns" {
  assert {
    condition     = !var.ok
    error_message = "Only a warning."
  }
}
output   "text" { value = terraform_data.a.output }
`

// volatile matches what differs between any two runs: ids, times and durations.
var volatile = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|"@timestamp":"[^"]*"|after \d+s|"elapsed_seconds":\d+`)

// twins runs each command on two equal projects, one with each program.
type twins struct {
	t              *testing.T
	plain, wrapped *harness.Project
}

func newTwins(t *testing.T, terraform stack.Program) twins {
	pair := twins{t, harness.New(t, terraform), harness.New(t, terraform)}
	pair.plain.Write("main.tf", healthyModule)
	pair.wrapped.Write("main.tf", healthyModule)
	return pair
}

// A runner runs a prepared command to its end.
type runner func(*harness.Project, *exec.Cmd) harness.Result

func inPipes(p *harness.Project, cmd *exec.Cmd) harness.Result { return p.Run(cmd) }

func inOnePipe(p *harness.Project, cmd *exec.Cmd) harness.Result { return p.StartMerged(cmd).Wait() }

func onTerminal(columns uint16) runner {
	return func(p *harness.Project, cmd *exec.Cmd) harness.Result { return p.StartOnTerminal(cmd, columns).Wait() }
}

func (w twins) wantSame(run runner, code int, command string) harness.Result {
	w.t.Helper()
	args := strings.Fields(command)
	want := run(w.plain, w.plain.TerraformCommand(args...)).WantCode(code)
	got := run(w.wrapped, w.wrapped.TfmendCommand(args...)).WantCode(code)
	fixture.WantEqual(w.t, "stdout of "+command, volatile.ReplaceAllString(got.Stdout, ""), volatile.ReplaceAllString(want.Stdout, ""))
	fixture.WantEqual(w.t, "stderr of "+command, got.Stderr, want.Stderr)
	return got
}

func TestSameOutputAndExitCode(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		terraform stack.Program
		run       runner
	}{
		"pipes":            {stack.Terraform, inPipes},
		"one pipe":         {stack.Terraform, inOnePipe},
		"terminal":         {stack.Terraform, onTerminal(100)},
		"oldest, pipes":    {stack.OldestTerraform, inPipes},
		"newest, terminal": {stack.NewestTerraform, onTerminal(100)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newTwins(t, test.terraform)
			w.wantSame(test.run, 0, "version")
			w.wantSame(test.run, 0, "plan -help")
			w.wantSame(test.run, 1, "no-such-command")
			w.wantSame(test.run, 1, "plan -no-such-flag")
			w.wantSame(test.run, 3, "fmt -check")
			w.wantSame(test.run, 0, "init")
			w.wantSame(test.run, 2, "-chdir=. plan -detailed-exitcode -out=saved")
			w.wantSame(test.run, 1, "plan -var=ok=false")
			w.wantSame(test.run, 1, "plan -json -var=ok=false")
			w.wantSame(test.run, 0, "apply saved")
			w.wantSame(test.run, 0, "output -raw text")
			w.wantSame(test.run, 0, "plan -detailed-exitcode -no-color")
			w.wantSame(test.run, 0, "refresh")
			w.wantSame(test.run, 0, "destroy -auto-approve")
			w.wantSame(test.run, 0, "apply -auto-approve -json")
			fixture.WantEqual(t, "backups", w.wrapped.Backups(), nil)
		})
	}
}

func TestErrorsWrapToTheTerminal(t *testing.T) {
	t.Parallel()
	w := newTwins(t, stack.Terraform)
	const line = "This message goes on for long enough that it has to be wrapped on a narrow terminal, and yet it fits on a wide one."
	for columns, fits := range map[uint16]bool{50: false, 160: true} {
		screen := w.wantSame(onTerminal(columns), 1, "plan -var=ok=false").Stdout
		fixture.WantEqual(t, fmt.Sprintf("the message is one line at %d columns", columns), strings.Contains(screen, line), fits)
	}
}

func TestApprovalPrompt(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*harness.Project, *exec.Cmd) *harness.Process{
		"pipes":    (*harness.Project).Start,
		"terminal": func(p *harness.Project, cmd *exec.Cmd) *harness.Process { return p.StartOnTerminal(cmd, 100) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			answering := func(answer string) runner {
				return func(p *harness.Project, cmd *exec.Cmd) harness.Result {
					process := start(p, cmd)
					process.Await(fixture.ApprovalPrompt)
					process.Type(answer + "\n")
					return process.Wait()
				}
			}
			w := newTwins(t, stack.Terraform)

			w.wantSame(answering("no"), 1, "apply")
			w.wantSame(inPipes, 1, "apply") // nobody there to answer
			fixture.WantEqual(t, "the plan after declining", w.wrapped.Pending(), fixture.Changes{"terraform_data.a": "create"})

			w.wantSame(answering("yes"), 0, "apply")
			fixture.WantEqual(t, "the state after approving", w.wrapped.State().Addresses(), []string{"terraform_data.a"})
		})
	}
}

var fakeTerraform = harness.Builder("tfmend/integration/internal/faketerraform")

// withFakeTerraform makes a project whose plan command behaves as mode says.
func withFakeTerraform(t *testing.T, mode string) *harness.Project {
	p := harness.New(t, stack.Terraform)
	p.UseTerraform(fakeTerraform(t))
	p.Setenv("FAKE_PLAN", mode)
	return p
}

func TestStdoutAndStderrKeepTheirOrder(t *testing.T) {
	t.Parallel()
	for name, run := range map[string]runner{"one pipe": inOnePipe, "terminal": onTerminal(100)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := twins{t, withFakeTerraform(t, "alternate"), withFakeTerraform(t, "alternate")}
			w.wantSame(run, 0, "plan").WantOutput("out 1999 err 1999")
		})
	}
}

// The fake cannot end until the test has seen its output, so output that is
// held back never arrives.
func TestOutputIsStreamed(t *testing.T) {
	t.Parallel()
	const event = `{"@level":"info","@message":"early","@timestamp":"2026-01-01T00:00:00.000000Z","type":"log"}` + "\n"
	for name, test := range map[string]struct{ command, stdout, stderr string }{
		"unfinished lines": {"plan", "early on stdout", "early on stderr"},
		"json":             {"plan -json", event, "early on stderr\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := withFakeTerraform(t, "pause")
			p.Setenv("FAKE_STDOUT", test.stdout)
			p.Setenv("FAKE_STDERR", test.stderr)

			plan := p.Start(p.TfmendCommand(strings.Fields(test.command)...))
			plan.Await(test.stdout)
			plan.Await(test.stderr)
			plan.Type("\n")

			result := plan.Wait().WantCode(0)
			fixture.WantEqual(t, "stdout", result.Stdout, test.stdout)
			fixture.WantEqual(t, "stderr", result.Stderr, test.stderr)
		})
	}
}
