//go:build unix

package integration

import (
	"bufio"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	tfjson "github.com/hashicorp/terraform-json"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

const (
	// coderParameter is named as Coder names them: by the SHA-256 of "size".
	coderParameter = "CODER_PARAMETER_ccdcbe846f3da4eb044fbdf64bf6b57902388ab72fb0c852ba72280f8d478b40"
	coderAuthToken = "gho_only-the-plan-has-this"
)

// coderData stands in for Coder's provider, which also reads its environment.
const coderData = `
variable "image" {}
data "external" "coder" {
  program = ["sh", "-c", <<-EOT
    printf '{"transition": "%s", "size": "%s"}' "$CODER_WORKSPACE_TRANSITION" "$${` + coderParameter + `:-default}"
  EOT
  ]
}
locals {
  start_count = data.external.coder.result.transition == "start" ? 1 : 0
  size        = data.external.coder.result.size
}
`

// A coderWorkspace is what Coder keeps between builds. The project is its template.
type coderWorkspace struct {
	*harness.Project
	t     *testing.T
	state string
	size  string // its one parameter
}

func newCoderWorkspace(t *testing.T, template string, provider stack.Provider) (*coderWorkspace, *harness.Cluster) {
	w := &coderWorkspace{Project: harness.New(t, stack.Terraform), t: t, size: "small"}
	k := w.Cluster()
	w.Connect(k, stack.External, provider)
	w.Write("coder.tf", coderData)
	w.Write("main.tf", template)
	w.Remove(".terraform") // each build runs init
	return w, k
}

// linkAsTerraform returns the path of a link to tfmend, named terraform.
func linkAsTerraform(t *testing.T) string {
	t.Helper()
	link := filepath.Join(t.TempDir(), "terraform")
	if err := os.Symlink(harness.Tfmend(t), link); err != nil {
		t.Fatal(err)
	}
	return link
}

// A coderBuild makes the calls of Coder's provisioner, in a new directory.
type coderBuild struct {
	*coderWorkspace
	binary, dir, transition string
}

// prepare starts a build: "start", "stop" or "destroy".
func (w *coderWorkspace) prepare(binary, transition string) coderBuild {
	w.t.Helper()
	b := coderBuild{w, binary, w.t.TempDir(), transition}
	if err := os.CopyFS(b.dir, os.DirFS(w.Dir)); err != nil {
		w.t.Fatal(err)
	}
	b.checkVersion()
	readAsCoder(b.t, b.start(nil, "init", "-no-color", "-input=false", "-json").Wait().WantCode(0))
	// The hashes that init adds would have every command read each provider whole.
	w.Write(b.file(".terraform.lock.hcl"), w.Read(".terraform.lock.hcl"))
	if w.state != "" {
		w.Write(b.file("terraform.tfstate"), w.state)
	}
	return b
}

func (b coderBuild) file(name string) string { return filepath.Join(b.dir, name) }

func (b coderBuild) start(env []string, args ...string) harness.Unattended {
	cmd := b.Command(b.binary, args...)
	cmd.Dir, cmd.Env = b.dir, append(cmd.Env, env...)
	return b.StartUnattended(cmd)
}

func (b coderBuild) applyEnv() []string {
	return []string{"CODER_WORKSPACE_TRANSITION=" + b.transition, "CODER_WORKSPACE_NAME=dev", "CODER_WORKSPACE_OWNER_GROUPS=[\"a b\"]"}
}

func (b coderBuild) planEnv() []string {
	return append(b.applyEnv(), coderParameter+"="+b.size, "CODER_EXTERNAL_AUTH_ACCESS_TOKEN_github="+coderAuthToken)
}

// checkVersion runs in the daemon's directory, where no template's pin applies.
func (b coderBuild) checkVersion() {
	b.t.Helper()
	b.dir = b.Home
	var version tfjson.VersionOutput
	b.query(&version, "version", "-json")
	wantEqual(b.t, "the version", "terraform-"+version.Version, stack.Terraform.Name())
}

func (b coderBuild) query(into any, args ...string) {
	b.t.Helper()
	r := b.start(nil, args...).Wait().WantCode(0)
	if err := json.Unmarshal([]byte(r.Stdout), into); err != nil || r.Stderr != "" {
		b.t.Fatalf("want one JSON document and nothing on stderr: %v\n%s", err, r)
	}
}

func (b coderBuild) graph() {
	b.t.Helper()
	b.checkVersion()
	b.start(nil, "graph", "-type=plan").Wait().WantCode(0).WantOutput("digraph").WantSilence()
}

func (b coderBuild) plan() harness.Result {
	b.t.Helper()
	b.checkVersion()
	args := []string{"plan", "-no-color", "-input=false", "-json", "-refresh=true", "-out=" + b.file("terraform.tfplan")}
	if b.transition == "destroy" {
		args = append(args, "-destroy")
	}
	return readAsCoder(b.t, b.start(b.planEnv(), append(args, "-var", "image=none")...).Wait())
}

func (b coderBuild) startApply() harness.Unattended {
	b.t.Helper()
	b.checkVersion()
	return b.start(b.applyEnv(), "apply", "-no-color", "-auto-approve", "-input=false", "-json", b.file("terraform.tfplan"))
}

// finish keeps the state, whether or not the apply failed.
func (b coderBuild) finish(apply harness.Unattended) harness.Result {
	b.t.Helper()
	r := apply.Wait()
	b.state = b.Read(b.file("terraform.tfstate"))
	return r
}

// run makes every call of a build that succeeds. between runs before the apply.
func (b coderBuild) run(between func()) (plan, apply harness.Result) {
	b.t.Helper()
	plan = b.plan().WantCode(0)
	b.query(new(tfjson.Plan), "show", "-json", "-no-color", b.file("terraform.tfplan"))
	b.graph()
	between()
	apply = readAsCoder(b.t, b.finish(b.startApply())).WantCode(0)
	b.query(new(tfjson.State), "show", "-json", "-no-color")
	b.graph()
	return plan, apply
}

// shortcut changes the workspace with one plain apply, to set a scene.
func (b coderBuild) shortcut() harness.Result {
	b.t.Helper()
	b.binary = harness.Path(b.t, stack.Terraform)
	return b.finish(b.start(b.planEnv(), "apply", "-auto-approve", "-var=image=none"))
}

var coderTimestamp = regexp.MustCompile(`"@timestamp":"[^".]+\.\d{6}(Z|[+-]\d\d:\d\d)"`)

// readAsCoder checks a stream with Coder's reader, which stalls on a line over
// 64 KiB and shows whatever is on stderr as an error.
func readAsCoder(t *testing.T, r harness.Result) harness.Result {
	t.Helper()
	lines := bufio.NewScanner(strings.NewReader(r.Stdout))
	for lines.Scan() {
		// Terraform's own init writes some lines with whole seconds.
		if strings.Contains(lines.Text(), `"tfmend: `) && !coderTimestamp.Match(lines.Bytes()) {
			t.Errorf("Coder cannot read the timestamp of %s", lines.Text())
		}
	}
	if lines.Err() != nil {
		t.Errorf("Coder's reader would stall: %v", lines.Err())
	}
	if slices.ContainsFunc(r.Events(), func(e harness.Event) bool {
		return !slices.Contains([]string{"info", "warn", "error"}, e.Level)
	}) {
		t.Errorf("a line has a level that Coder does not know\n%s", r)
	}
	return r.WantStream().WantHidden(coderAuthToken)
}
