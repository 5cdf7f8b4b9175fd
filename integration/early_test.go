//go:build unix

package integration

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// An earlyPlan is a project on the http backend, in which the test decides when the pull may start.
type earlyPlan struct {
	scenario
	backend *harness.HTTPState
}

func newEarlyPlan(s scenario, state string) earlyPlan {
	e := earlyPlan{s, s.HTTPState()}
	s.Write("main.tf", `resource "terraform_data" "new" {}`)
	s.Init()
	e.backend.Store(state)
	return e
}

// pullAfter makes a pull wait for a file. A plan leaves the file "ended" when it has,
// unless it is the slow one, which must get its signals with no shell in between.
func (e earlyPlan) pullAfter(file string) {
	e.UseTerraform(e.WriteScript("../held/terraform", fmt.Sprintf(`case "$1 $2" in
"state pull") until [ -e %s ]; do sleep 0.02; done ;;
plan*) [ -e slow.tf ] || { %[2]s "$@"; code=$?; trap '' INT TERM; touch ended; exit $code; } ;;
esac
exec %[2]s "$@"`, file, harness.Path(e.t, e.terraform))))
}

// slowRead keeps the first plan at work, under the lock, until it is interrupted.
const slowRead = `
data "external" "slow" {
  program = ["sh", "-c", "if mkdir reading; then exec sleep 600; fi; echo {}"]
}`

// The pull here waits for the plan's end, so a tfmend that pulled first would hang.
func TestEarlyPlanOnACleanStateIsTerraforms(t *testing.T) {
	inVariants(t, textOnly, func(t *testing.T, s scenario) {
		e := newEarlyPlan(s, strings.ReplaceAll(damagedState(2), `"identity": {"name": null}`, `"dependencies": []`))
		e.pullAfter("ended")
		for _, command := range []string{"plan -out=saved -detailed-exitcode", "plan -input=false -var=undeclared=1"} {
			plain := e.Terraform(strings.Fields(command)...)
			e.Remove("saved")
			e.Remove("ended")
			r := e.Tfmend(strings.Fields(command)...).WantCode(plain.Code)
			// Terraform refreshes in any order.
			wantEqual(t, "stdout", sortedLines(r.Stdout), sortedLines(plain.Stdout))
			wantEqual(t, "stderr", r.Stderr, plain.Stderr)
			wantEqual(t, "calls", []int{r.Calls.Count("plan"), len(r.Calls)}, []int{1, 2})
			wantEqual(t, "the plan file exists", e.Exists("saved"), plain.Code == 2)
		}
	})
}

func sortedLines(text string) []string { return slices.Sorted(strings.Lines(text)) }

func TestEarlyPlanOnADamagedStateIsDropped(t *testing.T) {
	inVariants(t, bothFormats, func(t *testing.T, s scenario) {
		e := newEarlyPlan(s, damagedState(1))
		e.Terraform("plan").WantCode(1).WantOutput("failed to decode identity")
		e.Setenv("TFMEND_RETRIES", "0")
		e.pullAfter("ended")

		r := e.mend("plan", "-out=saved").WantCode(0).WantMessage("terraform_data.old[0]", "null-identity")

		wantEqual(t, "plans", r.Calls.Count("plan"), 2)
		wantEqual(t, "the first plan was seen", strings.Contains(r.Stdout+r.Stderr, "failed to decode"), false)
		e.Terraform("apply", "saved").WantCode(0)
		wantEqual(t, "the state", e.State().Addresses(), []string{"terraform_data.new"})
	})
}

func TestEarlyPlanAtWorkIsEndedGracefully(t *testing.T) {
	variants := []variant{{terraform: stack.Terraform}, {terraform: stack.NewestTerraform}}
	inVariants(t, variants, func(t *testing.T, s scenario) {
		s.Require(stack.External)
		e := newEarlyPlan(s, damagedState(1))
		e.Write("slow.tf", slowRead)
		e.pullAfter("reading")

		r := e.mend("plan", "-out=saved").WantCode(0).WantMessage("null-identity")

		wantEqual(t, "the interrupt was seen", strings.Contains(r.Stdout+r.Stderr, "Interrupt"), false)
		wantEqual(t, "the lock", e.backend.Holder(), "")
		wantEqual(t, "states stored", len(e.backend.Versions()), 2)
		wantEqual(t, "writes without the lock", e.backend.UnlockedWrites(), 0)
	})
}

func TestEarlyPlanLeavesNoFileFromAnUncheckedState(t *testing.T) {
	inVariants(t, textOnly, func(t *testing.T, s scenario) {
		e := newEarlyPlan(s, damagedState(0))
		e.pullAfter("never")
		plan := e.Start(e.TfmendCommand("plan", "-input=false", "-out=saved"))
		e.awaitFile("ended")
		wantEqual(t, "the early plan's file exists", e.Exists("saved"), true)
		plan.Signal(syscall.SIGTERM)
		plan.Wait().WantCode(1).WantMessage("interrupted")
		wantEqual(t, "the file is left after an interrupt", e.Exists("saved"), false)

		// The plan that follows the mending fails before it writes a file.
		e.backend.Store(damagedState(1))
		e.Remove("ended")
		e.pullAfter("locked")
		plan = e.Start(e.TfmendCommand("plan", "-input=false", "-out=saved"))
		e.awaitFile("ended")
		wantEqual(t, "the early plan's file exists", e.Exists("saved"), true)
		e.backend.Lock("someone-elses")
		e.Write("locked", "")
		plan.Wait().WantCode(1).WantOutput("someone-elses")
		wantEqual(t, "the file is left after a failed mending", e.Exists("saved"), false)
	})
}

func (e earlyPlan) awaitFile(name string) {
	e.t.Helper()
	e.Run(e.Command("sh", "-c", "until [ -e "+name+" ]; do sleep 0.02; done")).WantCode(0)
}

func TestEarlyPlanGetsOneInterrupt(t *testing.T) {
	inVariants(t, textOnly, func(t *testing.T, s scenario) {
		s.Require(stack.External)
		e := newEarlyPlan(s, damagedState(0))
		e.Write("slow.tf", slowRead)
		e.pullAfter("never")
		type sender func(*harness.Process, syscall.Signal)
		for _, send := range []sender{(*harness.Process).Signal, (*harness.Process).SignalGroup} {
			e.Remove("reading")
			plan := e.Start(e.TfmendCommand("plan", "-input=false", "-out=saved"))
			e.awaitFile("reading")
			send(plan, syscall.SIGINT)
			r := plan.Wait().WantCode(1).WantOutput("Interrupt received").WantSilence()
			wantEqual(t, "a second interrupt arrived", strings.Contains(r.Stdout+r.Stderr, "Two interrupts"), false)
			wantEqual(t, "plans", r.Calls.Count("plan"), 1)
			wantEqual(t, "the lock", e.backend.Holder(), "")
			wantEqual(t, "a plan file is left", e.Exists("saved"), false)
		}
	})
}

// A plan that was dropped could not give back an answer, a pipe's content or a generated file.
func TestPlanThatCannotBeDroppedWaitsForTheCheck(t *testing.T) {
	inVariants(t, textOnly, func(t *testing.T, s scenario) {
		e := newEarlyPlan(s, damagedState(1))
		e.Write("value.tf", `variable "value" {}`+"\n"+`output "value" { value = var.value }`)
		for _, script := range []string{
			`echo given | "$0" plan`,
			`echo 'value = "given"' | "$0" plan -input=false -var-file=/dev/stdin`,
			`"$0" plan -var=value=given -generate-config-out=generated.tf`,
			`ln -s target link && "$0" plan -var=value=given -out=link`,
		} {
			e.backend.Store(damagedState(1))
			r := e.Run(e.Command("sh", "-c", script, harness.Tfmend(t))).WantCode(0).
				WantOutput(`"given"`).WantMessage("null-identity")
			wantEqual(t, "plans in "+script, r.Calls.Count("plan"), 1)
		}
	})
}
