//go:build unix

package install

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

type githubStep struct {
	Uses, Run string
	Env       map[string]string
}

// A githubJob runs steps as GitHub's runner does.
type githubJob struct {
	*harness.Project
	t    *testing.T
	temp string
}

func newGitHubJob(t *testing.T, p *harness.Project) githubJob {
	j := githubJob{p, t, t.TempDir()}
	p.Setenv("RUNNER_OS", "Linux")
	p.Setenv("RUNNER_TEMP", j.temp)
	return j
}

// run runs one step, and passes on what it adds to PATH and the environment.
func (j githubJob) run(script string) harness.Result {
	j.t.Helper()
	for _, name := range []string{"GITHUB_PATH", "GITHUB_ENV", "GITHUB_OUTPUT"} {
		j.Setenv(name, filepath.Join(j.temp, name))
		j.Write(j.Getenv(name), "")
	}
	r := j.Run(j.Command("bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script))
	for dir := range strings.Lines(j.Read(j.Getenv("GITHUB_PATH"))) {
		j.prependPath(strings.TrimSpace(dir))
	}
	for pair := range strings.Lines(j.Read(j.Getenv("GITHUB_ENV"))) {
		name, value, _ := strings.Cut(strings.TrimSpace(pair), "=")
		j.Setenv(name, value)
	}
	return r
}

func (j githubJob) prependPath(dir string) { j.Setenv("PATH", dir+":"+j.Getenv("PATH")) }

// outputs returns those of the latest step.
func (j githubJob) outputs() string { return j.Read(j.Getenv("GITHUB_OUTPUT")) }

// useTfmend runs the one step of action.yml.
func (j githubJob) useTfmend(archive, checksum string) harness.Result {
	j.t.Helper()
	steps := decodeYAML[struct{ Runs struct{ Steps []githubStep } }](j.t, readRepo(j.t, "action.yml")).Runs.Steps
	repo, err := filepath.Abs("../..")
	if err != nil || len(steps) != 1 {
		j.t.Fatalf("%d steps, %v", len(steps), err)
	}
	j.Setenv("GITHUB_ACTION_PATH", repo)
	inputs := strings.NewReplacer("${{ inputs.archive }}", archive, "${{ inputs.sha256 }}", checksum)
	for name, value := range steps[0].Env {
		j.Setenv(name, inputs.Replace(value))
	}
	return j.run(steps[0].Run)
}

// useSetup does what setup-terraform and setup-opentofu do, and returns the
// wrapper's path. Like theirs, the wrapper passes on no input, copies what is
// printed into the step's outputs, and takes exit code 2 for success.
func (j githubJob) useSetup(name, binary string) string {
	dir, variable := j.t.TempDir(), strings.ToUpper(name)+"_CLI_PATH"
	j.WriteScript(filepath.Join(dir, name+"-bin"), fmt.Sprintf(`exec '%s' "$@"`, binary))
	j.Setenv(variable, dir)
	j.prependPath(dir)
	return j.WriteScript(filepath.Join(dir, name), `out=$("$`+variable+`/`+name+`-bin" "$@" </dev/null)
code=$?
printf '%s\n' "$out"
printf 'stdout<<END\n%s\nEND\nexitcode=%s\n' "$out" $code >>"$GITHUB_OUTPUT"
[ $code = 0 ] || [ $code = 2 ]`)
}

func TestGitHubRecipePassesActionlint(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	action, recipes := readRepo(t, "action.yml"), ciRecipes(t, "GitHub Actions", "yaml")
	p.Write(".git/HEAD", "")
	p.Write("action.yml", action)
	lint := func(workflow string) harness.Result {
		// actionlint checks an action's metadata and inputs only if it is local.
		p.Write(".github/workflows/a.yml", strings.ReplaceAll(workflow, "your-org/tfmend@your-tag", "./"))
		// The result must not depend on which other linters the machine has.
		return p.Run(p.Command(harness.Path(t, stack.Actionlint), "-shellcheck=", "-pyflakes="))
	}
	lint(recipes[0] + recipes[1]).WantCode(0)
	lint(recipes[0] + strings.Replace(recipes[1], "sha256:", "typo:", 1)).WantCode(1).WantOutput("typo")

	// It reads steps only in a workflow, so the action's are put into one.
	_, steps, _ := strings.Cut(action, "  steps:\n")
	const asWorkflow = "on:\n workflow_call:\n  inputs: {archive: {type: string}, sha256: {type: string}}\n" +
		"jobs:\n a:\n  runs-on: ubuntu-latest\n  steps:\n"
	lint(asWorkflow + steps).WantCode(0)
	lint(asWorkflow + strings.Replace(steps, "inputs.archive", "inputs.typo", 1)).WantCode(1).WantOutput("typo")
}

func TestGitHubRecipe(t *testing.T) {
	t.Parallel()
	j := newGitHubJob(t, harness.New(t, stack.Terraform))
	j.Write("main.tf", fixture.OneResource)
	for _, name := range []string{"GOCACHE", "GOMODCACHE"} {
		value, err := exec.Command("go", "env", name).Output()
		if err != nil {
			t.Fatal(err)
		}
		j.Setenv(name, strings.TrimSpace(string(value)))
	}
	j.Setenv("GOPROXY", "off")
	j.Setenv("GOOS", "plan9") // the job's setting, which the action must not take
	j.Write(filepath.Join(j.Home, ".config/go/telemetry/mode"), "off")

	workflow := decodeYAML[struct {
		Jobs map[string]struct{ Steps []githubStep }
	}](t, ciRecipes(t, "GitHub Actions", "yaml")[0])
	for _, step := range workflow.Jobs["apply"].Steps {
		if strings.Contains(step.Uses, "/tfmend@") {
			j.useTfmend("", "").WantCode(0)
		} else {
			j.run(step.Run).WantCode(0)
		}
	}
	wantAppliedByTfmend(t, j.Project)
}

func TestGitHubActionTakesOnlyTheArchiveThatWasNamed(t *testing.T) {
	t.Parallel()
	j := newGitHubJob(t, harness.New(t, stack.Terraform))
	url, checksum := serveArchive(t, j.Project)
	path := j.Getenv("PATH")
	for _, bad := range []struct{ archive, checksum, cause string }{
		{url, strings.Repeat("0", 64), "does not have the checksum"},
		{url, "", "needs its checksum"},
		{url, "$(touch ran)", "needs its checksum"},
		{"", checksum, "archive is empty"},
		{url + "$(touch${IFS}ran)", checksum, "could not be downloaded"},
	} {
		j.useTfmend(bad.archive, bad.checksum).WantCode(1).WantOutput("::error", bad.cause)
		fixture.WantEqual(t, "PATH", j.Getenv("PATH"), path)
		fixture.WantEqual(t, "an input ran as a command", j.Exists("ran"), false)
	}
	// A later set-up without the wrapper leaves an earlier one's variable behind.
	j.useSetup("terraform", harness.Path(t, stack.Terraform))
	j.prependPath(filepath.Dir(harness.Path(t, stack.Terraform)))
	j.useTfmend(url, strings.ToUpper(checksum)).WantCode(0)
	j.run("terraform mend which").WantCode(0).WantMessage("1.13.5")
}

func TestBehindSetupTerraform(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	p.Connect(p.Cluster(), stack.Kubernetes)
	backend := p.HTTPState()
	p.Write("main.tf", harness.StuckPod)
	p.Init()
	p.Terraform("apply", "-auto-approve").WantCode(1)
	p.Terraform("plan").WantCode(1).WantOutput(fixture.IdentityError)
	stuck := p.State()
	p.Write("stuck.json", p.Terraform("state", "pull").WantCode(0).Stdout)

	url, checksum := serveArchive(t, p)
	terraform, path := harness.Path(t, stack.Terraform), p.Getenv("PATH")
	j := newGitHubJob(t, p)
	p.Unsetenv("TFMEND_TERRAFORM")
	setup := func() { j.useSetup("terraform", terraform) }
	action := func() { j.useTfmend(url, checksum).WantCode(0) }
	link := func() {
		j.run(harness.Tfmend(t) + ` mend link "$RUNNER_TEMP/link"; echo "$RUNNER_TEMP/link" >>"$GITHUB_PATH"`).
			WantCode(0)
	}

	for _, order := range []struct {
		steps   []func()
		command string
		wrapped bool // the user's command goes through the wrapper
	}{
		{[]func(){setup, link}, "terraform", false},
		{[]func(){action, setup}, "tfmend", false},
		{[]func(){setup, action}, "terraform", true},
	} {
		p.Setenv("PATH", path)
		p.Unsetenv("TERRAFORM_CLI_PATH")
		p.Terraform("state", "push", "-force", "stuck.json").WantCode(0)
		writes := len(backend.Versions())
		for _, step := range order.steps {
			step()
		}

		r := j.run(order.command + " plan -no-color -detailed-exitcode").WantMessage("kubernetes_pod.stuck")
		if order.wrapped {
			r.WantCode(0)
			fixture.WantEqual(t, "the step's outputs", j.outputs(), "stdout<<END\n"+r.Stdout+"END\nexitcode=2\n")
			fixture.WantEqual(t, "the state is in the outputs", strings.Contains(j.outputs(), "lineage"), false)
			j.run("tfmend mend doctor").WantCode(0).WantOutput("terraform (tfmend)")
		} else {
			r.WantCode(2)
			fixture.WantEqual(t, "the step's outputs", j.outputs(), "")
		}
		fixture.WantEqual(t, "writes", len(backend.Versions()), writes+1)
		fixture.WantOnlyIdentitiesRemoved(t, stuck, p.State())
	}
}

func TestBehindOtherProgramsThatRecordOutput(t *testing.T) {
	t.Parallel()
	m := fixture.NewBareMachine(t, "1.5.7")
	m.Setenv("PATH", "/usr/bin:/bin")
	j := newGitHubJob(t, m.Project)

	m.Setenv("TFMEND_TERRAFORM", j.useSetup("tofu", harness.Path(t, stack.OpenTofu)))
	j.run(harness.Tfmend(t) + " version").WantCode(0).WantOutput("OpenTofu v1.11.5")
	fixture.WantEqual(t, "outputs behind setup-opentofu", j.outputs(), "")

	m.Unsetenv("TFMEND_TERRAFORM")
	m.WriteScript("tenv/tenv", "")
	m.WriteScript("tenv/terraform", `echo "Terraform v1.5.7 $TENV_ROOT"; echo stdout=all >>"$GITHUB_OUTPUT"`)
	m.SetPath("tenv")
	j.run(harness.Tfmend(t) + " fmt").WantCode(0).WantOutput("fake 1.5.7 fmt")
	fixture.WantEqual(t, "outputs behind tenv", j.outputs(), "")
}
