//go:build unix

package install

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func readRepo(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("../..", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// ciRecipes returns the code blocks of one language under a heading of docs/ci.md.
func ciRecipes(t *testing.T, heading, language string) []string {
	t.Helper()
	_, section, _ := strings.Cut(readRepo(t, "docs/ci.md"), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	var blocks []string
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(section, -1) {
		blocks = append(blocks, match[1])
	}
	if blocks == nil {
		t.Fatalf("docs/ci.md has no %s under %s", language, heading)
	}
	return blocks
}

func decodeYAML[V any](t *testing.T, text string) (value V) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return value
}

// serveArchive publishes the binary under test as a release's archive.
func serveArchive(t *testing.T, p *harness.Project) (url, checksum string) {
	t.Helper()
	dir := t.TempDir()
	archive := filepath.Join(dir, "tfmend.tar.gz")
	p.Run(p.Command("sh", "-ec", `tar -cf - -C "$0" tfmend | gzip -1 >"$1"`,
		filepath.Dir(harness.Tfmend(t)), archive)).WantCode(0)
	server := httptest.NewServer(http.FileServer(http.Dir(dir)))
	t.Cleanup(server.Close)
	return server.URL + "/tfmend.tar.gz", fmt.Sprintf("%x", sha256.Sum256([]byte(p.Read(archive))))
}

func wantAppliedByTfmend(t *testing.T, p *harness.Project) {
	t.Helper()
	fixture.WantEqual(t, "applies through tfmend", p.Calls().Applies(), 1)
	fixture.WantEqual(t, "the state", p.State().Addresses(), []string{"terraform_data.a"})
}

func TestGitLabRecipe(t *testing.T) {
	t.Parallel()
	type job struct {
		Before []string `yaml:"before_script"`
		Script string
	}
	jobs := decodeYAML[map[string]job](t, ciRecipes(t, "GitLab CI", "yaml")[0])
	p := harness.New(t, stack.Terraform)
	p.Write("main.tf", fixture.OneResource)
	url, checksum := serveArchive(t, p)
	p.Setenv("ARCHIVE_URL", url)
	path := p.Getenv("PATH")

	// Each job has a container of its own, and only the checkout and tfplan carry over.
	run := func(name string) harness.Result {
		container := t.TempDir()
		p.WriteScript(filepath.Join(container, "apk"), "")
		p.Setenv("PATH", container+":"+path)
		p.Remove(".terraform")
		script := strings.Join(jobs["default"].Before, "\n") + "\n" + jobs[name].Script
		script = strings.NewReplacer("/usr/local/bin", container, "/tmp", container).Replace(script)
		return p.Run(p.Command("sh", "-ec", script))
	}
	p.Setenv("ARCHIVE_SHA256", strings.Repeat("0", 64))
	run("plan").WantCode(1).WantOutput("FAILED")
	p.Setenv("ARCHIVE_SHA256", checksum)
	run("plan").WantCode(0)
	run("apply").WantCode(0)
	wantAppliedByTfmend(t, p)
}

// An atlantisStep is one of Atlantis's own, by name, or a table.
type atlantisStep struct {
	builtIn string
	Run     string
	Env     struct{ Name, Command string }
}

func (s *atlantisStep) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		return node.Decode(&s.builtIn)
	}
	type table atlantisStep
	return node.Decode((*table)(s))
}

func TestAtlantisRecipe(t *testing.T) {
	t.Parallel()
	type stage struct{ Steps []atlantisStep }
	type repos struct{ Workflows map[string]map[string]stage }
	workflow := decodeYAML[repos](t, ciRecipes(t, "Atlantis", "yaml")[0]).Workflows["default"]

	for name, tt := range map[string]struct {
		program                          stack.Program
		distribution, version, workspace string
		file                             string // the name under which Atlantis has the binary
	}{
		"no workspaces":       {stack.Terraform, "terraform", "1.13.5", "default", "terraform1.13.5"},
		"OpenTofu":            {stack.OpenTofu, "tofu", "1.11.5", "default", "tofu1.11.5"},
		"a new workspace":     {stack.Terraform, "terraform", "1.13.5", "staging", "terraform1.13.5"},
		"an older Atlantis's": {stack.OldestTerraform, "", "1.5.7", "default", "terraform"},
	} {
		t.Run(name, func(t *testing.T) {
			p := harness.New(t, tt.program)
			p.Write("main.tf", fixture.OneResource)
			if tt.workspace == "default" {
				p.HTTPState()
			}
			bin := t.TempDir()
			p.WriteScript(filepath.Join(bin, tt.file), fmt.Sprintf(`exec '%s' "$@"`, p.Getenv("TFMEND_TERRAFORM")))
			p.Setenv("PATH", bin+":"+filepath.Dir(harness.Tfmend(t)))
			p.Setenv("ATLANTIS_TERRAFORM_DISTRIBUTION", tt.distribution)
			p.Setenv("ATLANTIS_TERRAFORM_VERSION", tt.version)
			p.Setenv("WORKSPACE", tt.workspace)
			p.Setenv("PLANFILE", p.Path("my project-"+tt.workspace+".tfplan"))

			for _, stage := range []string{"plan", "apply"} {
				p.Unsetenv("TFMEND_TERRAFORM") // a step's variable lasts for its stage
				for _, step := range workflow[stage].Steps {
					switch {
					case step.builtIn != "":
						p.Terraform(step.builtIn, "-input=false").WantCode(0)
					case step.Run != "":
						p.Run(p.Command("/bin/sh", "-c", step.Run)).WantCode(0).WantSilence()
					default:
						value := p.Run(p.Command("/bin/sh", "-c", step.Env.Command)).WantCode(0).Stdout
						p.Setenv(step.Env.Name, strings.TrimSuffix(value, "\n"))
					}
				}
			}
			fixture.WantEqual(t, "applies through tfmend", p.Calls().Applies(), 1)
			p.Terraform("state", "pull").WantCode(0).WantOutput(`"`+tt.workspace+`"`,
				`"`+tt.version+`"`, "terraform_data")
		})
	}
}

func TestTerragruntRecipe(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	p.Write("unit/main.tf", `resource "terraform_data" "a" {
  provisioner "local-exec" { command = "touch '`+p.Path("applied")+`'" }
}`)
	p.Write("unit/terragrunt.hcl", "")
	p.Setenv("PATH", filepath.Dir(harness.Path(t, stack.Terragrunt))+":"+p.Getenv("PATH"))
	p.Setenv("TG_NON_INTERACTIVE", "true")
	p.Setenv("TG_TELEMETRY_TRACE_EXPORTER", "none")
	p.Setenv("TG_TELEMETRY_METRIC_EXPORTER", "none")
	script := strings.Replace(ciRecipes(t, "Terragrunt", "sh")[0], "/path/to/tfmend", harness.Tfmend(t), 1)
	p.Run(p.Command("sh", "-ec", script)).WantCode(0).WantApplies(1)
	fixture.WantEqual(t, "the unit was applied", p.Exists("applied"), true)
}

func TestOpenTofuRecipe(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	recipe := ciRecipes(t, "OpenTofu", "sh")[0]
	script := strings.Replace(recipe, "/usr/local/bin/tofu", harness.Path(t, stack.OpenTofu), 1)
	p.Run(p.Command("sh", "-ec", script+`"$0" version`, harness.Tfmend(t))).WantCode(0).WantOutput("OpenTofu v1.11.5")
}
