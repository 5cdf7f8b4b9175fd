//go:build unix

package repair

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// released returns the one file that matches a pattern among those that earlier releases made.
// Each release has a directory named for its commit.
func released(t *testing.T, pattern string) string {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join("testdata", strings.Repeat("[0-9a-f]", 7), pattern))
	if len(paths) != 1 {
		t.Fatalf("%s matches %v", pattern, paths)
	}
	path, _ := filepath.Abs(paths[0])
	return path
}

func copyReleased(t *testing.T, dir, to string) {
	t.Helper()
	if err := os.CopyFS(to, os.DirFS(released(t, dir))); err != nil {
		t.Fatal(err)
	}
}

// afterTheRelease returns a project whose backend and backups are as that release left them.
func afterTheRelease(t *testing.T, fixture string) (*harness.Project, *harness.HTTPState) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	backend := p.HTTPState()
	p.Init()
	backend.Store(p.Read(released(t, fixture+"/state.json")))
	copyReleased(t, fixture+"/depot", p.BackupDir)
	return p, backend
}

func TestReleasedBackupIsUndone(t *testing.T) {
	p, _ := afterTheRelease(t, "backup")
	backup := released(t, "backup/depot/*/*.tfstate")
	name, mended := filepath.Base(backup), p.State()

	p.Tfmend("mend", "undo").WantCode(0).WantMessage(name)
	fixture.WantEqual(t, "the objects", p.State().Instances, p.ParseState(p.Read(backup)).Instances)
	fixture.WantEqual(t, "the identity is null again", p.State().Instances["kubernetes_pod.stuck"].NullIdentity(), true)

	// The same write gets the same directory and digest today, so that release could undo it too.
	p.Remove(p.BackupDir)
	p.Tfmend("mend", "state").WantCode(0)
	lasting := func(path string) string {
		_, digest, _ := strings.Cut(filepath.Base(path), "_")
		return filepath.Base(filepath.Dir(path)) + "/" + digest
	}
	fixture.WantEqual(t, "the backup's name, without its time", lasting(p.Backups()[0]), lasting(backup))

	// The backups of a local state are in a directory named for the hash of its path.
	p.Write("local.tfstate", mended.Raw)
	local, _ := filepath.EvalSymlinks(p.Path("local.tfstate"))
	key := sha256.Sum256([]byte(local))
	p.Write(fmt.Sprintf("%s/%x/%s", p.BackupDir, key[:12], name), p.Read(backup))
	p.Tfmend("mend", "undo", "local.tfstate").WantCode(0).WantMessage(name)
	fixture.WantEqual(t, "the objects in the file", p.ParseState(p.Read(local)).Instances, p.ParseState(p.Read(backup)).Instances)
}

func TestReleasedJournalIsReplayed(t *testing.T) {
	p, backend := afterTheRelease(t, "journal")
	value := func() string { return string(p.State().Instances["helm_release.app"].Attributes["set"]) }
	fixture.WantEqual(t, "the failed update is stored", strings.Contains(value(), `"new"`), true)

	p.Tfmend("mend", "state").WantCode(0).WantMessage("helm_release.app", "failed-update")

	fixture.WantEqual(t, "the old value is back in "+value(), strings.Contains(value(), `"old"`), true)
	fixture.WantEqual(t, "states stored", len(backend.Versions()), 2)
}

func TestReleasedInstallIsUsed(t *testing.T) {
	t.Parallel()
	m := fixture.NewBareMachine(t)
	m.Run(m.Command("/bin/cp", "-R", released(t, "home"), m.Getenv("TFMEND_HOME"))).WantCode(0)
	m.Write(".terraform-version", "1.5.7")
	m.Tfmend("validate").WantCode(0).WantSilence().WantOutput("fake 1.5.7 validate")
	m.Tfmend("mend", "list").WantCode(0).WantOutput("1.5.7")
	fixture.WantEqual(t, "requests to the mirror", m.Site.Requests(), 0)
}

func TestReleasedTeamFileIsObeyed(t *testing.T) {
	t.Parallel()
	s := fixture.NewBusyProject(t, 2, "")
	s.Write("../.tfmend.hcl", s.Read(released(t, "tfmend.hcl")))
	s.Mend("apply", fixture.BySavedPlan(s)...).WantCode(0).WantApplies(2).WantMessage("terraform_data.busy", "busy")
	fixture.WantEqual(t, "runs", []int{s.Runs("first"), s.Runs("busy")}, []int{1, 2})

	s.Write("terraform.tfstate", fixture.DamagedState(1))
	s.Tfmend("mend", "state").WantCode(0)
	fixture.WantEqual(t, "the state, with null-identity skipped", s.Read("terraform.tfstate"), fixture.DamagedState(1))
}

// The name was free when the format was released.
func TestTeamRuleWithABuiltInRulesNameIsObeyed(t *testing.T) {
	t.Parallel()
	s := fixture.NewBusyProject(t, 2, "")
	text := s.Read(released(t, "tfmend.hcl"))
	s.Write("../.tfmend.hcl", strings.Replace(text, `rule "busy"`, `rule "transient-network"`, 1))
	s.Mend("apply", fixture.BySavedPlan(s)...).WantCode(0).WantApplies(2).WantMessage("team.transient-network")
	fixture.WantEqual(t, "runs", []int{s.Runs("first"), s.Runs("busy")}, []int{1, 2})
}

func TestReleasedRescueRecordIsUsed(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	backend := p.HTTPState()
	p.Init()
	backend.Store(p.Read(released(t, "rescue/state.json")))
	backend.LockAs(p.Read(released(t, "rescue/lock.json")))
	file := p.Read(released(t, "rescue/errored.tfstate"))
	p.Write("errored.tfstate", file)
	p.Tfmend("mend", "rescue", "-auto-approve").WantCode(1).WantMessage("no record")

	// A record's name ends in a hash of the directory and the backend, which differ in each test.
	dir, _ := filepath.EvalSymlinks(p.Dir)
	owner := sha256.Sum256(fmt.Appendf(nil, `[%q,"http","default","",%q,"{\"address\":\"%[2]s\"}"]`, dir, backend.Address))
	p.Write(fmt.Sprintf("%s/tfmend-leftovers/ANY-%x.json", p.BackupDir, owner[:12]),
		p.Read(released(t, "rescue/depot/tfmend-leftovers/*.json")))
	p.Tfmend("mend", "rescue", "-auto-approve").WantCode(0).WantMessage("pushed errored.tfstate", "released")

	fixture.WantEqual(t, "the objects", p.State().Instances, p.ParseState(file).Instances)
	fixture.WantEqual(t, "the lock", backend.Holder(), "")
}

func TestReleasedRecordIsContinued(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	p.Write("main.tf", fixture.CountedStep("step", "1"))
	earlier := p.Read(released(t, "record.jsonl"))
	p.Write("runs.jsonl", earlier)
	p.Setenv("TFMEND_RECORD", p.Path("runs.jsonl"))

	p.Tfmend("plan").WantCode(0)

	fixture.WantEqual(t, "the earlier line is kept", strings.HasPrefix(p.Read("runs.jsonl"), earlier), true)
	p.Tfmend("mend", "report", "runs.jsonl").WantCode(0).WantSilence().
		WantOutput("Runs: 2", "credential-expiry explained 1 1", "state-not-saved explained 1 1")
}
