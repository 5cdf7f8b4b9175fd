//go:build unix

package install

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
	"tfmend/internal/mirrortest"
)

// offlineMise prepares the machine for the real mise, whose path it returns.
func offlineMise(m fixture.BareMachine) string {
	m.Setenv("MISE_OFFLINE", "1")
	m.Setenv("HTTP_PROXY", m.Site.URL)
	m.Setenv("HTTPS_PROXY", m.Site.URL)
	m.Setenv("MISE_SYSTEM_CONFIG_DIR", m.Path("etc"))
	m.Setenv("MISE_TRUSTED_CONFIG_PATHS", filepath.Dir(m.Dir))
	return harness.Path(m.T, stack.Mise)
}

func TestMiseRecipePutsTfmendFirst(t *testing.T) {
	t.Parallel()
	m := fixture.NewBareMachine(t)
	mise := offlineMise(m)
	m.Place(filepath.Join(m.Home, ".local/share/mise/installs/terraform/1.13.5"), harness.Path(t, stack.Terraform), "/bin/ln", "-s")
	m.Write("mise.toml", "[tools]\nterraform = '1.13.5'\n")
	link := filepath.Join(m.Home, ".local/tfmend/bin")
	m.Tfmend("mend", "link", link).WantCode(0)
	m.SetPath(link)
	m.Run(m.Command(mise, "exec", "--", "terraform", "mend", "which")).WantCode(1).WantOutput(`no command named "mend"`)

	page, err := os.ReadFile("../../docs/versions.md")
	fixture.WantEqual(t, "reading the recipe", err, nil)
	recipe := regexp.MustCompile("(?s)```toml\n(.*?)```").FindSubmatch(page)[1]
	m.Tfmend("mend", "link", filepath.Join(m.Home, ".local/tfmend/mise")).WantCode(0)
	m.Write(filepath.Join(m.Home, ".config/mise/config.toml"), string(recipe))
	for _, path := range []string{link, "empty"} {
		m.SetPath(path)
		m.Run(m.Command(mise, "exec", "--", "terraform", "mend", "which")).WantCode(0).WantOutput("installs/terraform/1.13.5/terraform")
		m.Run(m.Command(mise, "exec", "--", "terraform", "version")).WantCode(0).WantOutput("Terraform v1.13.5")
		const activated = `eval "$("$0" env -s bash)" && terraform mend which`
		m.Run(m.Command("/bin/sh", "-c", activated, mise)).WantCode(0)
	}
}

func TestTfenvArchChoosesTheBuild(t *testing.T) {
	t.Parallel()
	m := fixture.NewBareMachine(t, "1.5.7")
	m.Site.Arch = "386"
	m.Site.Add("1.6.6", []byte(strings.Replace(string(mirrortest.Fake("1.6.6")), "fake", "386", 1)))
	m.Write(".terraform-version", "1.6.6")
	m.Tfmend("fmt").WantCode(1).WantMessage("no ZIP archive")

	m.Setenv("TFENV_ARCH", "386")
	m.Site.SetFault(mirrortest.TamperedArchive)
	m.Tfmend("fmt").WantCode(1).WantMessage("checksum does not match")
	m.Site.SetFault(mirrortest.Healthy)
	m.Tfmend("fmt").WantCode(0).WantOutput("386 1.6.6 fmt")
	m.Tfmend("mend", "install", "1.5.7").WantCode(1).WantMessage("_386.zip")
}

// tfenv sets this variable itself at each start, and many profiles use the name for where tfenv is installed.
func TestTfenvDirChangesNothing(t *testing.T) {
	t.Parallel()
	m := fixture.NewBareMachine(t, "1.5.7", "1.6.6")
	m.Write(".terraform-version", "1.5.7")
	m.Write("elsewhere/.terraform-version", "1.6.6")
	m.Setenv("TFENV_DIR", m.Path("elsewhere"))
	m.Tfmend("fmt").WantCode(0).WantOutput("fake 1.5.7 fmt")
}
