//go:build unix

package passthrough

import (
	"strings"
	"syscall"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// An interruption is one way for a single signal to be sent to a command.
type interruption struct {
	terminal bool
	send     func(*harness.Process)
}

func toProcess(signal syscall.Signal) func(*harness.Process) {
	return func(p *harness.Process) { p.Signal(signal) }
}

func toGroup(signal syscall.Signal) func(*harness.Process) {
	return func(p *harness.Process) { p.SignalGroup(signal) }
}

func pressCtrlC(p *harness.Process) { p.Type("\x03") }

var interruptions = map[string]interruption{
	"Ctrl-C":                           {true, pressCtrlC},
	"SIGINT to the pid on a terminal":  {true, toProcess(syscall.SIGINT)},
	"SIGTERM to the pid on a terminal": {true, toProcess(syscall.SIGTERM)},
	"SIGINT to the pid":                {false, toProcess(syscall.SIGINT)},
	"SIGTERM to the pid":               {false, toProcess(syscall.SIGTERM)},
	"SIGINT to the group":              {false, toGroup(syscall.SIGINT)},
	"SIGTERM to the group":             {false, toGroup(syscall.SIGTERM)},
}

func (i interruption) start(p *harness.Project, args ...string) *harness.Process {
	if i.terminal {
		return p.StartOnTerminal(p.TfmendCommand(args...), 100)
	}
	return p.Start(p.TfmendCommand(args...))
}

func TestEachSignalArrivesOnceAndPreventsRetry(t *testing.T) {
	t.Parallel()
	t.Run("the same error is retried without a signal", func(t *testing.T) {
		t.Parallel()
		plan := withFakeTerraform(t, "expired").Tfmend("plan").WantCode(1)
		fixture.WantEqual(t, "plans", plan.Calls.Count("plan"), 2)
	})
	for name, interrupt := range interruptions {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			plan := interrupt.start(withFakeTerraform(t, "signals"), "plan")
			plan.Await("ready")
			// A second signal is how a user tells Terraform to abandon its work.
			const sent = 2
			for n := 1; n <= sent; n++ {
				interrupt.send(plan)
				plan.AwaitNth(n, "got a signal")
			}
			plan.Type("\n")

			result := plan.Wait().WantCode(1)
			fixture.WantEqual(t, "signals received", strings.Count(result.Stdout, "got a signal"), sent)
			fixture.WantEqual(t, "plans", result.Calls.Count("plan"), 1)
		})
	}
}

// A lock on the kubernetes backend outlives a Terraform that does not stop
// gracefully, which a local one would not.
func TestInterruptedApplyLeavesNoLock(t *testing.T) {
	t.Parallel()
	for name, interrupt := range interruptions {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := harness.New(t, stack.Terraform)
			p.RemoteState()
			p.Write("main.tf", `
resource "terraform_data" "quick" {}
resource "terraform_data" "slow" {
  depends_on = [terraform_data.quick]
  provisioner "local-exec" { command = "echo work''ing; exec sleep 150" }
}
`)
			p.Init()

			apply := interrupt.start(p, "apply", "-auto-approve")
			apply.Await("working")
			interrupt.send(apply)

			result := apply.Wait().WantCode(1).WantApplies(1).WantOutput("Interrupt received")
			if strings.Contains(result.Stdout+result.Stderr, "Two interrupts") {
				t.Errorf("Terraform was interrupted twice\n%s", result)
			}
			// Planning takes the lock, and finds the finished work saved.
			fixture.WantEqual(t, "the next plan", p.Pending(), fixture.Changes{"terraform_data.slow": "replace"})
		})
	}
}

func TestCtrlCAtThePromptLeavesNoLock(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	p.RemoteState()
	p.Write("main.tf", `resource "terraform_data" "a" {}`)
	p.Init()

	apply := p.StartOnTerminal(p.TfmendCommand("apply"), 100)
	apply.Await(fixture.ApprovalPrompt)
	pressCtrlC(apply)

	apply.Wait().WantCode(1).WantApplies(1)
	fixture.WantEqual(t, "the next plan", p.Pending(), fixture.Changes{"terraform_data.a": "create"})
}

func TestClosedPipeStopsGracefully(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	p.Write("main.tf", `
resource "terraform_data" "first" {}
resource "terraform_data" "talker" {
  depends_on = [terraform_data.first]
  provisioner "local-exec" { command = "while echo talking; do sleep 0.05; done" }
}
`)
	p.Run(p.Command("sh", "-c", `{ "$0" apply -auto-approve; echo "exit $?" >&2; } | grep -q 'local-exec.*Executing'`, harness.Tfmend(t))).
		WantMessage("output pipe was closed").WantOutput("exit 1").WantApplies(1)

	fixture.WantEqual(t, "the next plan", p.Pending(), fixture.Changes{"terraform_data.talker": "replace"})
}
