//go:build unix

package passthrough

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// An earlyPlan is a project on the http backend, in which the test decides when the pull may start.
type earlyPlan struct {
	fixture.Scenario
	backend *harness.HTTPState
}

func newEarlyPlan(s fixture.Scenario, state string) earlyPlan {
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
exec %[2]s "$@"`, file, harness.Path(e.T, e.Program))))
}

// slowRead keeps the first plan at work, under the lock, until it is interrupted.
const slowRead = `
data "external" "slow" {
  program = ["sh", "-c", "if mkdir reading; then exec sleep 600; fi; echo {}"]
}`

// The pull here waits for the plan's end, so a tfmend that pulled first would hang.
func TestEarlyPlanOnACleanStateIsTerraforms(t *testing.T) {
	fixture.InVariants(t, fixture.TextOnly, func(t *testing.T, s fixture.Scenario) {
		e := newEarlyPlan(s, strings.ReplaceAll(fixture.DamagedState(2), `"identity": {"name": null}`, `"dependencies": []`))
		e.pullAfter("ended")
		for _, command := range []string{"plan -out=saved -detailed-exitcode", "plan -input=false -var=undeclared=1"} {
			plain := e.Terraform(strings.Fields(command)...)
			e.Remove("saved")
			e.Remove("ended")
			r := e.Tfmend(strings.Fields(command)...).WantCode(plain.Code)
			// Terraform refreshes in any order.
			fixture.WantEqual(t, "stdout", sortedLines(r.Stdout), sortedLines(plain.Stdout))
			fixture.WantEqual(t, "stderr", r.Stderr, plain.Stderr)
			fixture.WantEqual(t, "calls", []int{r.Calls.Count("plan"), len(r.Calls)}, []int{1, 2})
			fixture.WantEqual(t, "the plan file exists", e.Exists("saved"), plain.Code == 2)
		}
	})
}

func sortedLines(text string) []string { return slices.Sorted(strings.Lines(text)) }

func TestEarlyPlanOnADamagedStateIsDropped(t *testing.T) {
	fixture.InEveryVariant(t, fixture.BothFormats, func(t *testing.T, s fixture.Scenario) {
		e := newEarlyPlan(s, fixture.DamagedState(1))
		e.Terraform("plan").WantCode(1).WantOutput("failed to decode identity")
		e.Setenv("TFMEND_RETRIES", "0")
		e.pullAfter("ended")

		r := e.Mend("plan", "-out=saved").WantCode(0).WantMessage("terraform_data.old[0]", "null-identity")

		fixture.WantEqual(t, "plans", r.Calls.Count("plan"), 2)
		fixture.WantEqual(t, "the first plan was seen", strings.Contains(r.Stdout+r.Stderr, "failed to decode"), false)
		e.Terraform("apply", "saved").WantCode(0)
		fixture.WantEqual(t, "the state", e.State().Addresses(), []string{"terraform_data.new"})
	})
}

func TestEarlyPlanAtWorkIsEndedGracefully(t *testing.T) {
	variants := []fixture.Variant{{Program: stack.Terraform}, {Program: stack.NewestTerraform}}
	fixture.InVariants(t, variants, func(t *testing.T, s fixture.Scenario) {
		s.Require(stack.External)
		e := newEarlyPlan(s, fixture.DamagedState(1))
		e.Write("slow.tf", slowRead)
		e.pullAfter("reading")

		r := e.Mend("plan", "-out=saved").WantCode(0).WantMessage("null-identity")

		fixture.WantEqual(t, "the interrupt was seen", strings.Contains(r.Stdout+r.Stderr, "Interrupt"), false)
		fixture.WantEqual(t, "the lock", e.backend.Holder(), "")
		fixture.WantEqual(t, "states stored", len(e.backend.Versions()), 2)
		fixture.WantEqual(t, "writes without the lock", e.backend.UnlockedWrites(), 0)
	})
}

func TestEarlyPlanLeavesNoFileFromAnUncheckedState(t *testing.T) {
	fixture.InVariants(t, fixture.TextOnly, func(t *testing.T, s fixture.Scenario) {
		e := newEarlyPlan(s, fixture.DamagedState(0))
		e.pullAfter("never")
		plan := e.Start(e.TfmendCommand("plan", "-input=false", "-out=saved"))
		e.awaitFile("ended")
		fixture.WantEqual(t, "the early plan's file exists", e.Exists("saved"), true)
		plan.Signal(syscall.SIGTERM)
		plan.Wait().WantCode(1).WantMessage("interrupted")
		fixture.WantEqual(t, "the file is left after an interrupt", e.Exists("saved"), false)

		// The plan that follows the mending fails before it writes a file.
		e.backend.Store(fixture.DamagedState(1))
		e.Remove("ended")
		e.pullAfter("locked")
		plan = e.Start(e.TfmendCommand("plan", "-input=false", "-out=saved"))
		e.awaitFile("ended")
		fixture.WantEqual(t, "the early plan's file exists", e.Exists("saved"), true)
		e.backend.Lock("someone-elses")
		e.Write("locked", "")
		plan.Wait().WantCode(1).WantOutput("someone-elses")
		fixture.WantEqual(t, "the file is left after a failed mending", e.Exists("saved"), false)
	})
}

func (e earlyPlan) awaitFile(name string) {
	e.T.Helper()
	e.Run(e.Command("sh", "-c", "until [ -e "+name+" ]; do sleep 0.02; done")).WantCode(0)
}

func TestEarlyPlanGetsOneInterrupt(t *testing.T) {
	fixture.InVariants(t, fixture.TextOnly, func(t *testing.T, s fixture.Scenario) {
		s.Require(stack.External)
		e := newEarlyPlan(s, fixture.DamagedState(0))
		e.Write("slow.tf", slowRead)
		e.pullAfter("never")
		type sender func(*harness.Process, syscall.Signal)
		for _, send := range []sender{(*harness.Process).Signal, (*harness.Process).SignalGroup} {
			e.Remove("reading")
			plan := e.Start(e.TfmendCommand("plan", "-input=false", "-out=saved"))
			e.awaitFile("reading")
			send(plan, syscall.SIGINT)
			r := plan.Wait().WantCode(1).WantOutput("Interrupt received").WantSilence()
			fixture.WantEqual(t, "a second interrupt arrived", strings.Contains(r.Stdout+r.Stderr, "Two interrupts"), false)
			fixture.WantEqual(t, "plans", r.Calls.Count("plan"), 1)
			fixture.WantEqual(t, "the lock", e.backend.Holder(), "")
			fixture.WantEqual(t, "a plan file is left", e.Exists("saved"), false)
		}
	})
}

// A plan that was dropped could not give back an answer, a pipe's content or a generated file.
func TestPlanThatCannotBeDroppedWaitsForTheCheck(t *testing.T) {
	fixture.InVariants(t, fixture.TextOnly, func(t *testing.T, s fixture.Scenario) {
		e := newEarlyPlan(s, fixture.DamagedState(1))
		e.Write("value.tf", `variable "value" {}`+"\n"+`output "value" { value = var.value }`)
		for _, script := range []string{
			`echo given | "$0" plan`,
			`echo 'value = "given"' | "$0" plan -input=false -var-file=/dev/stdin`,
			`"$0" plan -var=value=given -generate-config-out=generated.tf`,
			`ln -s target link && "$0" plan -var=value=given -out=link`,
		} {
			e.backend.Store(fixture.DamagedState(1))
			r := e.Run(e.Command("sh", "-c", script, harness.Tfmend(t))).WantCode(0).
				WantOutput(`"given"`).WantMessage("null-identity")
			fixture.WantEqual(t, "plans in "+script, r.Calls.Count("plan"), 1)
		}
	})
}
