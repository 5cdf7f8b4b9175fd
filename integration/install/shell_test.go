//go:build unix

package install

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
	"tfmend/internal/mirrortest"
)

func shell(m fixture.BareMachine, script string) *exec.Cmd { return m.Command("/bin/sh", "-c", script) }

func TestUnderEveryName(t *testing.T) {
	t.Parallel()
	m := fixture.NewBareMachine(t)
	tfmend := harness.Tfmend(t)
	m.Place("real", harness.Path(t, stack.Terraform), "ln", "-s")
	m.Place("link", tfmend, "ln", "-s")
	m.Write("main.tf", `output "a" { value = 1 }`)
	for script, path := range map[string][]string{
		"alias terraform=tfmend\nterraform": {"real", filepath.Dir(tfmend)},
		"terraform":                         {"link", "real"},
		"tfmend":                            {"real", filepath.Dir(tfmend)},
	} {
		m.SetPath(path...)
		m.Run(shell(m, script+" plan -detailed-exitcode")).WantCode(2).WantOutput("Changes to Outputs").WantSilence()
		m.Run(shell(m, script+" version")).WantCode(0).WantOutput("Terraform v1.13.5").WantSilence()
		m.Run(shell(m, script+" mend which")).WantCode(0).WantOutput(m.Path("real/terraform"))
	}
}

// The managers here are stand-ins with the real ones' layout: a shim on PATH
// that reads the pin, and a store of versions.
func TestVersionManagerLaterOnPath(t *testing.T) {
	t.Parallel()
	for manager, store := range map[string]string{"tfenv": ".tfenv/versions", "tenv": ".tenv/Terraform"} {
		t.Run(manager, func(t *testing.T) {
			m := fixture.NewBareMachine(t, "1.9.0")
			store := filepath.Join(m.Home, store)
			m.Place(filepath.Join(store, "1.13.5"), harness.Path(t, stack.Terraform), "ln", "-s")
			m.WriteScript(filepath.Join(store, "1.6.0/terraform"), string(mirrortest.Fake("1.6.0")))
			m.WriteScript("manager/terraform", fmt.Sprintf(`
version=1.6.0 # the default of %s
[ ! -f .terraform-version ] || read -r version <.terraform-version
echo >>shim.runs
exec '%s'/"$version"/terraform "$@"`, manager, store))
			m.Place("link", harness.Tfmend(t), "ln", "-s")
			m.SetPath("link", "manager")
			m.Write("main.tf", `output "a" { value = 1 }`)

			m.Write(".terraform-version", "1.13.5\n")
			m.Run(shell(m, "terraform plan")).WantCode(0).WantOutput("Changes to Outputs").WantSilence()
			m.Run(shell(m, "terraform mend which")).WantCode(0).WantMessage(manager + "'s store")
			fixture.WantEqual(t, "the shim ran", m.Exists("shim.runs"), false)

			m.Remove(".terraform-version")
			m.Run(shell(m, "terraform fmt")).WantCode(0).WantOutput("fake 1.6.0 fmt").WantSilence()
			fixture.WantEqual(t, "requests to the mirror", m.Site.Requests(), 0)

			m.Write(".terraform-version", "1.9.0\n")
			m.Run(shell(m, "terraform fmt")).WantCode(0).WantOutput("fake 1.9.0 fmt").WantMessage("installing")
		})
	}
}

// tab calls a completer as bash does.
func tab(p *harness.Project, completer, line string) []string {
	words := strings.Split(line, " ")
	cmd := p.Command(completer, "terraform", words[len(words)-1], words[len(words)-2])
	cmd.Env = append(cmd.Env, "COMP_LINE="+line, fmt.Sprint("COMP_POINT=", len(line)))
	r := p.Run(cmd).WantCode(0)
	return slices.Sorted(strings.FieldsSeq(r.Stdout + r.Stderr))
}

// -install-autocomplete is left out: whatever HOME says, it edits the real profile.
func TestTabCompletion(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	tfmend, terraform := harness.Tfmend(t), harness.Path(t, stack.Terraform)
	for line, word := range map[string]string{"terraform pl": "plan", "terraform init -back": "-backend", "terraform workspace select d": "default"} {
		want := tab(p, terraform, line)
		if !slices.Contains(want, word) {
			t.Errorf("Terraform completes %q to %q", line, want)
		}
		fixture.WantEqual(t, line, tab(p, tfmend, line), want)
	}
	for line, want := range map[string][]string{
		"terraform me":               {"mend", "metadata"},
		"terraform -chdir=a mend un": {"undo", "uninstall"},
		"terraform mend state -d":    {"-dry-run"},
		"terraform mend state ":      nil,
	} {
		fixture.WantEqual(t, line, tab(p, tfmend, line), want)
	}

	m := fixture.NewBareMachine(t, "1.5.7")
	for _, pin := range []string{"1.5.7", "latest", "bad"} {
		m.Write(".terraform-version", pin)
		fixture.WantEqual(t, "with no Terraform", tab(m.Project, tfmend, "terraform pl"), nil)
	}
	fixture.WantEqual(t, "requests to the mirror", m.Site.Requests(), 0)
}

func TestDownloadShowsProgressOnlyOnTerminal(t *testing.T) {
	t.Parallel()
	m := fixture.NewBareMachine(t, "1.5.7", "1.6.0")
	m.Setenv("TFMEND_VERSION", "1.5.7")
	shown := m.StartOnTerminal(m.TfmendCommand("fmt"), 80).Wait().WantCode(0).WantOutput("downloaded", "(100%)")
	if !strings.HasSuffix(shown.Stdout, "   \rfake 1.5.7 fmt\r\n") {
		t.Errorf("the progress line was not wiped: %q", shown.Stdout)
	}
	m.Setenv("TFMEND_VERSION", "1.6.0")
	fixture.WantEqual(t, "in a pipe", m.Tfmend("fmt").WantCode(0).Stderr, "tfmend: installing Terraform 1.6.0 from "+m.Site.URL+"\n")
}

func TestMessagesObeyNoColor(t *testing.T) {
	t.Parallel()
	m := fixture.NewBareMachine(t)
	m.Setenv("TFMEND_TERRAFORM", m.WriteScript("terraform", "exit 0"))
	for _, command := range [][]string{{"plan"}, {"mend", "state"}} {
		coloured := func(env string, flags ...string) bool {
			m.Write("terraform.tfstate", fixture.DamagedPodState)
			cmd := m.TfmendCommand(append(command, flags...)...)
			cmd.Env = append(cmd.Env, env)
			return strings.Contains(m.StartOnTerminal(cmd, 80).Wait().WantCode(0).WantOutput("tfmend: "+fixture.DamagedPod).Stdout, "\x1b")
		}
		fixture.WantEqual(t, "colour by default", coloured("NO_COLOR="), true)
		fixture.WantEqual(t, "colour with NO_COLOR", coloured("NO_COLOR=1"), false)
		fixture.WantEqual(t, "colour with -no-color", coloured("NO_COLOR=", "-no-color"), false)
		fixture.WantEqual(t, "colour with TF_CLI_ARGS", coloured("TF_CLI_ARGS=-no-color"), false)
	}
}
