//go:build unix && faults

package sweeps

import (
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func onAzure(p *harness.Project) (func(), func() string) {
	s := p.AzureState()
	return s.Expire, func() string { return "echo 'ARM_SAS_TOKEN=" + s.Token() + "'" }
}

func onPG(p *harness.Project) (func(), func() string) {
	s := p.PGState()
	return s.Expire, func() string { return "echo PGPASSWORD=" + s.Password() }
}

func onConsul(p *harness.Project) (func(), func() string) {
	s := p.ConsulState()
	return s.Expire, func() string { return "echo CONSUL_HTTP_TOKEN=" + s.Token() }
}

var everyBackend = map[string]fixture.BackendKind{
	"s3": fixture.OnS3, "kubernetes": fixture.OnKubernetes, "http": fixture.OnHTTP, "gitlab": fixture.OnGitLab, "azurerm": onAzure, "pg": onPG,
	"consul": onConsul,
}

func TestRescueOnEveryBackend(t *testing.T) {
	for backend, kind := range everyBackend {
		for ending, test := range map[string]func(*testing.T, stack.Program, fixture.BackendKind){
			"second expiry": fixture.RescueAfterASecondExpiry, "interrupt": fixture.RescueAfterAnInterrupt,
			"unknown error": fixture.RescueBesideAnUnknownError, "later": fixture.RescueLater,
		} {
			t.Run(backend+"/"+ending, func(t *testing.T) {
				t.Parallel()
				test(t, stack.Terraform, kind)
			})
		}
	}
}

func TestLockIsExplainedOnEveryBackend(t *testing.T) {
	for backend, kind := range everyBackend {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			said := []string{"was taken by", "moments ago", "for an apply or a destroy"}
			switch backend {
			case "gitlab": // it does not keep the operation
				said = said[:2]
			case "pg": // it keeps nothing
				said = []string{"does not say whose it is", "frees a lock when its run ends"}
			}
			fixture.ExplainsALock(t, stack.NewestTerraform, kind, said...)
		})
	}
}

// Terraform lets any push replace an empty state. These backends take no write under a lock that another process
// took, so a destroy can get in before the push.
func TestRescueKeepsADestroyBeforeItsPush(t *testing.T) {
	run := func(terraform stack.Program, backends ...string) {
		for _, backend := range backends {
			t.Run(backend+"/"+terraform.Name(), func(t *testing.T) {
				t.Parallel()
				o := fixture.NewOnBackend(t, terraform, everyBackend[backend], fixture.CountedStep("first", "1"))
				o.Deploy()
				o.Write("once.tf", fixture.PausedStep("once"))
				holdPush(o)
				apply := o.ApplyUntilPaused()
				o.Expire()
				o.Write("once.go", "")
				o.AwaitFile("push.held")
				other := o.Colleague()
				other.Terraform("destroy", "-auto-approve").WantCode(0)
				o.Write("push.go", "")

				apply.Wait().WantCode(1).WantApplies(1).WantMessage("someone else emptied the state", "is kept")
				fixture.WantEqual(t, "objects in the state", len(other.State().Addresses()), 0)
				o.SignIn()
				o.Tfmend("mend", "rescue", "-auto-approve").WantCode(1).WantMessage("moved on", "is kept")

				o.Terraform("state", "push", "errored.tfstate").WantCode(0)
				fixture.WantEqual(t, "objects after a plain push", len(other.State().Addresses()), 2)
			})
		}
	}
	run(stack.Terraform, "azurerm", "pg", "consul")
	for _, terraform := range []stack.Program{stack.OldestTerraform, stack.NewestTerraform, stack.OpenTofu} {
		run(terraform, "pg")
	}
}

// A destroy that waits for GitLab's lock starts from the rescued state, and so removes all of the run's work.
func TestWaitingDestroyFollowsTheRescueOnGitLab(t *testing.T) {
	t.Parallel()
	o := fixture.NewOnBackend(t, stack.NewestTerraform, fixture.OnGitLab, fixture.CountedStep("first", "1"))
	o.Deploy()
	o.Write("once.tf", fixture.PausedStep("once"))
	o.Setenv("TFMEND_RETRIES", "0")
	apply := o.ApplyUntilPaused()
	o.Expire()
	other := o.Colleague()
	waiting := other.Start(other.TerraformCommand("destroy", "-auto-approve", "-lock-timeout=3m"))
	waiting.Await("Acquiring state lock")
	o.Write("once.go", "")

	apply.Wait().WantCode(1).WantMessage("pushed errored.tfstate", "released")
	waiting.Wait().WantCode(0).WantOutput("2 destroyed")
	fixture.WantEqual(t, "objects in the state", len(other.State().Addresses()), 0)
}

// releaseNamedLock does what a user does who knows that the run behind a lock has ended.
func releaseNamedLock(s fixture.Scenario, r harness.Result) {
	s.T.Helper()
	id := regexp.MustCompile(`the lock (\S+) was taken by`).FindStringSubmatch(r.Messages())[1]
	s.Terraform("force-unlock", "-force", id).WantCode(0)
}

// saveInterval is a little more than the time between Terraform's saves during an apply.
const saveInterval = 21 * time.Second

// longApply saves once as "slow" ends. If the backend is lost during "once", the save as that ends fails, and so does
// the last.
var longApply = fixture.CountedStep("first", "1") + fmt.Sprintf(`
resource "terraform_data" "slow" {
  depends_on = [terraform_data.first]
  provisioner "local-exec" { command = "sleep %.0f" }
}
`, saveInterval.Seconds()) + fixture.After("terraform_data.slow", fixture.PausedStep("once"))

var longApplyMakes = []string{"terraform_data.first", "terraform_data.once", "terraform_data.slow"}

// holdPush makes tfmend's locking push wait for the file push.go, after it has made the file push.held.
func holdPush(o fixture.OnBackend) {
	o.UseTerraform(o.WriteScript("gate/terraform", fmt.Sprintf(`[ "$*" != "state push -" ] || {
  : >push.held
  until [ -e push.go ]; do sleep 0.05; done
}
exec '%s' "$@"`, harness.Path(o.T, o.Program))))
}

// A race is a long apply that has just lost its backend, and a colleague.
type race struct {
	fixture.OnBackend
	apply *harness.Process
	other fixture.OnBackend
}

func newRace(t *testing.T, terraform stack.Program, kind fixture.BackendKind) race {
	o := fixture.NewOnBackend(t, terraform, kind, longApply)
	o.Setenv("TFMEND_RETRIES", "0")
	holdPush(o)
	apply := o.ApplyUntilPaused()
	o.Expire()
	time.Sleep(saveInterval)
	return race{o, apply, o.Colleague()}
}

func (r race) startTheirs(args ...string) *harness.Process {
	return r.other.Start(r.other.TerraformCommand(slices.Concat(fixture.Theirs, []string{"-lock-timeout=3m"}, args)...))
}

// wantKept checks that the backend has the colleague's write, and the file all of the apply's work.
func (r race) wantKept() {
	r.T.Helper()
	stored, file := r.other.State(), r.ParseState(r.Read("errored.tfstate"))
	fixture.WantEqual(r.T, "the state", stored.Addresses(),
		[]string{"terraform_data.first", "terraform_data.slow", "terraform_data.theirs"})
	fixture.WantEqual(r.T, "the file", file.Addresses(), longApplyMakes)
	r.SignIn()
	fixture.WantNoLockBroken(r.T, r.Tfmend("mend", "rescue", "-auto-approve").WantCode(1).WantMessage("moved on", "is kept"))
	fixture.WantEqual(r.T, "the state after mend rescue", r.other.State().Raw, stored.Raw)
}

// The waiting apply gets the lock only after the push.
func pushComesFirst(t *testing.T, terraform stack.Program, kind fixture.BackendKind) {
	r := newRace(t, terraform, kind)
	waiting := r.startTheirs("-auto-approve")
	waiting.Await("Acquiring state lock")
	r.Write("once.go", "")
	r.apply.Wait().WantCode(1).WantMessage("pushed errored.tfstate", "released")
	waiting.Wait().WantCode(0)
	r.WantRescued(append(slices.Clone(longApplyMakes), "terraform_data.theirs")...)
}

// The lock is free before the push, and the colleague has not taken it.
func pushWinsTheGap(t *testing.T, terraform stack.Program, kind fixture.BackendKind) {
	r := newRace(t, terraform, kind)
	r.Write("push.go", "")
	r.Write("once.go", "")
	r.apply.Wait().WantCode(1).WantMessage("pushed errored.tfstate")
	r.other.ApplyTheirs()
	r.WantRescued(append(slices.Clone(longApplyMakes), "terraform_data.theirs")...)
}

func colleagueWritesInTheGap(t *testing.T, terraform stack.Program, kind fixture.BackendKind) {
	r := newRace(t, terraform, kind)
	r.Write("once.go", "")
	r.AwaitFile("push.held")
	r.other.ApplyTheirs()
	r.Write("push.go", "")
	r.apply.Wait().WantCode(1).WantMessage("cannot save errored.tfstate", "is kept")
	r.wantKept()
}

func colleagueLocksInTheGap(t *testing.T, terraform stack.Program, kind fixture.BackendKind) {
	r := newRace(t, terraform, kind)
	r.Write("once.go", "")
	r.AwaitFile("push.held")
	waiting := r.startTheirs()
	waiting.Await(fixture.ApprovalPrompt)
	r.Write("push.go", "")
	r.apply.Wait().WantCode(1).WantMessage("cannot save errored.tfstate", "is kept")
	waiting.Type("yes\n")
	waiting.Wait().WantCode(0)
	r.wantKept()
}

// The colleague writes before the apply has ended. The file's serial is the higher, so a plain push loses that write.
func colleagueWritesFirst(args ...string) func(*testing.T, stack.Program, fixture.BackendKind) {
	return func(t *testing.T, terraform stack.Program, kind fixture.BackendKind) {
		r := newRace(t, terraform, kind)
		r.other.ApplyTheirs(args...)
		r.Write("push.go", "")
		r.Write("once.go", "")
		fixture.WantNoLockBroken(t, r.apply.Wait().WantCode(1).WantMessage("moved on", "is kept"))
		r.wantKept()

		r.Terraform("state", "push", "-lock=false", "errored.tfstate").WantCode(0)
		fixture.WantEqual(t, "the state after a plain push", r.other.State().Addresses(), longApplyMakes)
	}
}

// The run's failed saves put the file's serial past the colleague's, whose write changes no resource.
func colleagueWritesAnOutput(t *testing.T, terraform stack.Program, kind fixture.BackendKind) {
	o := fixture.NewOnBackend(t, terraform, kind, fixture.CountedStep("first", "1"))
	o.Deploy()
	o.Write("once.tf", fixture.CountedStep("early", "1")+fixture.After("terraform_data.early", fixture.PausedStep("once")))
	apply := o.ApplyUntilPaused()
	o.Expire()
	other := o.Colleague()
	other.Write("theirs.tf", `output "theirs" { value = "kept" }`)
	other.Terraform("apply", "-auto-approve", "-refresh-only", "-lock=false").WantCode(0)
	time.Sleep(saveInterval)
	o.Write("once.go", "")

	fixture.WantNoLockBroken(t, apply.Wait().WantCode(1).WantMessage("output.theirs", "is kept"))
	other.Terraform("output").WantCode(0).WantOutput(`theirs = "kept"`)

	o.SignIn()
	o.Terraform("state", "push", "-lock=false", "errored.tfstate").WantCode(0)
	other.Terraform("output").WantOutput("No outputs found")
}

// The failed save in the middle of the apply has an error of its own, which must not forbid the retry.
func longApplyIsResumed(t *testing.T, terraform stack.Program, kind fixture.BackendKind) {
	o := fixture.NewOnBackend(t, terraform, kind, longApply+fixture.After("terraform_data.once", fixture.CountedStep("last", "1")))
	apply := o.ApplyUntilPaused()
	o.Expire()
	time.Sleep(saveInterval)
	o.Write("once.go", "")
	apply.Wait().WantCode(0).WantApplies(2).WantMessage("pushed errored.tfstate")
	o.WantRescued("terraform_data.first", "terraform_data.last", "terraform_data.once", "terraform_data.slow")
	fixture.WantEqual(t, "runs of the steps", []int{o.Runs("first"), o.Runs("once"), o.Runs("last")}, []int{1, 1, 1})
}

// Each of these sleeps for most of its time, so -parallel can be far above the number of cores.
func TestRescueRacesAWaitingApply(t *testing.T) {
	run := func(order string, test func(*testing.T, stack.Program, fixture.BackendKind), terraform stack.Program,
		backends ...string) {
		for _, backend := range backends {
			t.Run(backend+"/"+order+"/"+terraform.Name(), func(t *testing.T) {
				t.Parallel()
				test(t, terraform, everyBackend[backend])
			})
		}
	}
	run("push first", pushComesFirst, stack.Terraform, "s3", "kubernetes", "http")
	run("push first", pushComesFirst, stack.NewestTerraform, "gitlab")
	run("an output past the lock", colleagueWritesAnOutput, stack.Terraform, "http", "s3")
	run("push wins the gap", pushWinsTheGap, stack.Terraform, "azurerm", "pg")
	run("write in the gap", colleagueWritesInTheGap, stack.Terraform, "azurerm", "pg")
	run("lock in the gap", colleagueLocksInTheGap, stack.Terraform, "azurerm", "pg")
	run("write past the lock", colleagueWritesFirst("-lock=false"), stack.Terraform, "s3", "kubernetes", "http")
	run("write first", colleagueWritesFirst(), stack.Terraform, "pg")
	run("resumed", longApplyIsResumed, stack.Terraform, "s3", "kubernetes", "http", "gitlab", "azurerm", "pg", "consul")
	// With no lock left, the proof rests on how each version counts its failed saves.
	for _, terraform := range []stack.Program{stack.OldestTerraform, stack.NewestTerraform, stack.OpenTofu} {
		run("push wins the gap", pushWinsTheGap, terraform, "pg")
		run("write first", colleagueWritesFirst(), terraform, "pg")
	}
}
