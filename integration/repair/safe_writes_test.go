//go:build unix

package repair

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func wantUnmended(t *testing.T, p *harness.Project) {
	t.Helper()
	fixture.WantEqual(t, "the state", p.Read("terraform.tfstate"), fixture.MendableState)
	fixture.WantEqual(t, "backups", p.Backups(), nil)
}

func wantMended(t *testing.T, state harness.State) {
	t.Helper()
	step, exists := state.Instances["terraform_data.step"]
	fixture.WantEqual(t, "the instance is there without its identity", exists && step.Identity == nil, true)
}

func TestHeldLockIsRespected(t *testing.T) {
	p := fixture.Mendable(t)
	p.Write("more.tf", `resource "terraform_data" "more" {}`)
	holder := p.Start(p.TerraformCommand("apply", "-target=terraform_data.more"))
	holder.Await(fixture.ApprovalPrompt)

	p.Tfmend("plan").WantCode(1).WantMessage("terraform_data.step", "another run holds the state lock").WantOutput("Error acquiring the state lock")
	p.Tfmend("plan", "-lock=false").WantCode(1).WantMessage("terraform mend state")
	wantUnmended(t, p)

	waiting := p.Start(p.TfmendCommand("plan", "-lock-timeout=2m"))
	holder.Type("yes\n")
	holder.Wait().WantCode(0)
	waiting.Wait().WantMessage("terraform_data.step")
	fixture.WantEqual(t, "the state", p.State().Addresses(), []string{"terraform_data.more", "terraform_data.step"})
}

// A limit on file size fails a write as a full disk does, and needs no privilege.
func TestFullDiskLosesNothing(t *testing.T) {
	p := fixture.Mendable(t)
	p.Setenv("TFMEND_TERRAFORM", harness.Path(t, stack.Terraform))
	p.Run(p.Command("sh", "-c", `ulimit -f 0; exec "$0" plan`, harness.Tfmend(t))).WantMessage("terraform_data.step", "cannot back it up", "file too large")
	wantUnmended(t, p)
}

func TestBackupsGoToTheDataDirectoryWithoutAHome(t *testing.T) {
	p := fixture.Mendable(t)
	// Nothing can be made under a file, even by root.
	p.Setenv("HOME", p.Path("main.tf/home"))
	p.Unsetenv("TFMEND_BACKUP_DIR")
	p.Unsetenv("TFMEND_HOME")
	p.Setenv("TF_DATA_DIR", "data")

	p.Tfmend("plan").WantCode(0).WantMessage("terraform_data.step", filepath.Join("data", "tfmend", "backups"))
	wantMended(t, p.State())
	p.Tfmend("mend", "undo").WantCode(0)
	fixture.WantEqual(t, "the identity is back", p.State().Instances["terraform_data.step"].NullIdentity(), true)
}

func TestStateIsFoundWhereTerraformFindsIt(t *testing.T) {
	p := fixture.Mendable(t)
	p.Write("given.tfstate", fixture.MendableState)
	p.Tfmend("plan", "-state", "given.tfstate").WantCode(0).WantMessage("terraform_data.step")
	wantMended(t, p.ParseState(p.Read("given.tfstate")))

	p.Write("live/main.tf", p.Read("main.tf")+"\nterraform {\n  backend \"local\" { path = \"../kept.tfstate\" }\n}\n")
	p.Write("kept.tfstate", strings.ReplaceAll(fixture.MendableState, "\n", "\r\n"))
	p.Setenv("TF_DATA_DIR", "data")
	p.Tfmend("-chdir=live", "init").WantCode(0).WantSilence()
	p.Tfmend("-chdir=live", "refresh").WantCode(0).WantMessage("terraform_data.step")
	wantMended(t, p.ParseState(p.Read("kept.tfstate")))
	fixture.WantEqual(t, "the default file", p.Read("terraform.tfstate"), fixture.MendableState)
}

func TestHealthyRunsPullRemoteStateOnceAtMost(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	p.HTTPState()
	p.Write("main.tf", fixture.CountedStep("step", "timestamp()"))
	p.Init()
	fixture.WantEqual(t, "calls of apply", p.Tfmend("apply", "-auto-approve").WantCode(0).Calls, harness.Calls{{"state", "pull"}, {"apply", "-auto-approve"}})
	// The plan and its pull start together, so either may be first.
	calls := p.Tfmend("plan", "-out=saved").WantCode(0).Calls
	slices.SortFunc(calls, slices.Compare)
	fixture.WantEqual(t, "calls of plan", calls, harness.Calls{{"plan", "-out=saved"}, {"state", "pull"}})
	fixture.WantEqual(t, "calls of a saved plan", p.Tfmend("apply", "saved").WantCode(0).Calls, harness.Calls{{"apply", "saved"}})
}

// Terraform lets any push replace an empty state, whatever its serial.
func TestMendingBehindADestroyBringsNothingBack(t *testing.T) {
	fixture.InVariants(t, fixture.TextOnly, func(t *testing.T, s fixture.Scenario) {
		k := s.RemoteState()
		s.Connect(k, stack.Kubernetes)
		s.Write("main.tf", harness.StuckPod)
		s.Init()
		s.Terraform("apply", "-auto-approve").WantCode(1)
		destroy := s.Start(s.TerraformCommand("destroy", "-refresh=false"))
		destroy.Await(fixture.ApprovalPrompt)

		asked := make(chan struct{})
		k.Before(stack.Nth(1, stack.Call("", "/leases/")), func() { close(asked) })
		plan := s.Start(s.TfmendCommand("plan", "-lock-timeout=2m"))
		<-asked
		destroy.Type("yes\n")
		destroy.Wait().WantCode(0)

		plan.Wait().WantCode(0).WantMessage("someone else wrote")
		fixture.WantEqual(t, "the state", s.State().Addresses(), nil)
	})
}

func TestStateEmptiedByAKillStopsTheRun(t *testing.T) {
	fixture.InVariants(t, fixture.TextOnly, func(t *testing.T, s fixture.Scenario) {
		s.Write("main.tf", fixture.CountedStep("step", "1"))
		s.Deploy()
		s.Write("more.tf", fixture.PausedStep("paused"))
		killed := s.StartUnattended(s.TerraformCommand("apply", "-auto-approve"))
		killed.Await("paused\n")
		killed.Kill(true)
		killed.Wait()
		s.Write("terraform.tfstate.backup", s.Read("terraform.tfstate"))
		s.Write("terraform.tfstate", "")
		s.Remove("more.tf")

		s.Tfmend("apply", "-auto-approve").WantCode(1).WantApplies(0).WantMessage("killed", "terraform.tfstate.backup")
		s.Write("terraform.tfstate", s.Read("terraform.tfstate.backup"))
		s.Mend("apply", "-auto-approve").WantCode(0).WantSilence()
		fixture.WantEqual(t, "runs of the step", s.Runs("step"), 1)
	})
}

// A killed Terraform keeps the lock until the call that empties the file has returned.
func TestStateEmptiedByARunThatIsStillDyingStopsTheRun(t *testing.T) {
	p := fixture.Mendable(t)
	p.Write("terraform.tfstate.backup", fixture.MendableState)
	p.Write("terraform.tfstate", "")
	p.Write(".terraform.tfstate.lock.info", `{"ID":"killed"}`)
	dying := lockFile(t, p.Path("terraform.tfstate"))
	time.AfterFunc(3*time.Second, func() { dying.Close() })

	p.Tfmend("apply", "-auto-approve", "-lock-timeout=2m").WantCode(1).WantApplies(0).WantMessage("killed", "terraform.tfstate.backup")
	fixture.WantEqual(t, "the state", p.Read("terraform.tfstate"), "")
}

// lockFile holds Terraform's lock on a local state until the file is closed.
func lockFile(t *testing.T, path string) *os.File {
	t.Helper()
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err == nil {
		err = syscall.FcntlFlock(f.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK})
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { f.Close() })
	return f
}

func TestStateTornByAKillIsRefusedAndItsBackupNamed(t *testing.T) {
	p := fixture.Mendable(t)
	p.Tfmend("mend", "state").WantCode(0)
	torn := "!" + p.Read("terraform.tfstate")[1:]
	p.Write("terraform.tfstate", torn)

	backup := p.Backups()[0]
	p.Terraform("apply", "-auto-approve").WantCode(1)
	p.Tfmend("apply", "-auto-approve").WantCode(1).WantMessage("not valid JSON", backup)
	fixture.WantEqual(t, "the state", p.Read("terraform.tfstate"), torn)
	fixture.WantEqual(t, "the backup", p.Read(backup), fixture.MendableState)
}
