//go:build unix

package install

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/internal/mirrortest"
)

// A setUp is what a person has arranged with a version manager. In a file's name or
// a variable's value, "~/" is the home directory and "./" the project's. The content
// "program 1.5.7" stands for a Terraform of that version. Commands run in repo/app.
type setUp struct {
	name  string
	files map[string]string
	env   map[string]string
	want  string // the version; 1.5.7 unless given
	why   string // part of what `mend which` says
}

type pairs = map[string]string

// arrange makes a machine on which, with no choice made, 1.15.5 would run.
func (s setUp) arrange(t *testing.T) fixture.BareMachine {
	t.Helper()
	m := fixture.NewBareMachine(t, "1.1.5", "1.5.0", "1.5.7", "1.6.6", "1.14.2", "1.15.5", "1.16.0-rc1")
	m.Write("repo/app/main.tf", `terraform { required_version = ">= 1.5" }`)
	m.WriteScript("bin/terraform", string(mirrortest.Fake("1.15.5")))
	m.SetPath("bin")
	m.Setenv("MISE_SYSTEM_CONFIG_DIR", m.Path("etc"))
	atHome := strings.NewReplacer("~/", m.Home+"/", "./", m.Dir+"/").Replace
	for name, content := range s.files {
		if version, isProgram := strings.CutPrefix(content, "program "); isProgram {
			m.WriteScript(atHome(name), string(mirrortest.Fake(version)))
		} else {
			m.Write(atHome(name), content)
		}
	}
	for name, value := range s.env {
		m.Setenv(name, atHome(value))
	}
	return m
}

func (s setUp) version() string {
	if s.want == "" {
		return "1.5.7"
	}
	return s.want
}

func (s setUp) check(t *testing.T, m fixture.BareMachine) {
	t.Helper()
	m.Tfmend("-chdir=repo/app", "fmt").WantCode(0).WantOutput("fake " + s.version() + " ")
	requests := m.Site.Requests()
	var which struct{ Version, Why string }
	r := m.Tfmend("-chdir=repo/app", "mend", "which", "-json").WantCode(0)
	if err := json.Unmarshal([]byte(r.Stdout), &which); err != nil || which.Version != s.version() || !strings.Contains(which.Why, s.why) {
		t.Errorf("want %s because of %q\n%s", s.version(), s.why, r)
	}
	m.Tfmend("-chdir=repo/app", "fmt").WantCode(0).WantOutput("fake " + s.version() + " ").WantSilence()
	fixture.WantEqual(t, "requests after the first start", m.Site.Requests(), requests)
}

func TestManagersChoice(t *testing.T) {
	t.Parallel()
	const (
		pin      = "repo/.terraform-version"
		tools    = "repo/.tool-versions"
		module   = "repo/app/main.tf"
		tenv     = "~/.tenv/Terraform/"
		miseHome = "~/.config/mise/config.toml"
	)
	for _, s := range []setUp{
		{name: "no choice", want: "1.15.5", why: "required_version"},

		{name: "tfenv use", files: pairs{"~/.tfenv/version": "1.5.7\n"}, why: ".tfenv/version"},
		{name: "tfenv's own directory", files: pairs{"conf/version": "1.5.7"}, env: pairs{"TFENV_CONFIG_DIR": "./conf"}, why: "conf/version"},
		{name: "tfenv from a package", files: pairs{"cellar/bin/tfenv": "program 0", "cellar/version": "1.5.3", "cellar/versions/1.5.3/terraform": "program 1.5.3"}, env: pairs{"PATH": "./bin:./cellar/bin"}, want: "1.5.3", why: "tfenv's store"},
		{name: "tfenv's grep pattern", files: pairs{pin: `latest:^1\.[0-9]\.[0-9]\+$`}, want: "1.6.6", why: pin},
		{name: "tfenv's latest", files: pairs{pin: "latest", "~/.tfenv/versions/1.5.7/terraform": "program 1.5.7"}, want: "1.15.5", why: pin},
		{name: "tfenv's latest with installs off", files: pairs{pin: "latest", "~/.tfenv/versions/1.5.7/terraform": "program 1.5.7"}, env: pairs{"TFENV_AUTO_INSTALL": "false"}, why: "tfenv's store"},

		{name: "tenv use", files: pairs{tenv + "version": "1.5.7"}, why: "Terraform/version"},
		{name: "tenv's root", files: pairs{"t/Terraform/version": "1.5.7"}, env: pairs{"TENV_ROOT": "./t"}, why: "t/Terraform/version"},
		{name: "tenv's default", files: pairs{tenv + "version": "1.6.6"}, env: pairs{"TFENV_TERRAFORM_DEFAULT_VERSION": "1.5.7"}, why: "DEFAULT_VERSION"},
		{name: "tenv's constraint", files: pairs{tenv + "constraint": "< 1.6"}, why: "Terraform/constraint"},
		{name: "tenv's constraint variable", env: pairs{"TFENV_TERRAFORM_DEFAULT_CONSTRAINT": "< 1.6"}, why: "DEFAULT_CONSTRAINT"},
		{name: "tenv prefers what it has", files: pairs{pin: "latest-allowed", "bin/tenv": "program 0", tenv + "1.5.7/terraform": "program 1.5.7"}, why: "tenv's store"},
		{name: "tenv told to look", files: pairs{pin: "latest-allowed", "bin/tenv": "program 0", tenv + "1.5.7/terraform": "program 1.5.7"}, env: pairs{"TENV_FORCE_REMOTE": "true"}, want: "1.15.5"},
		{name: "tenv's latest-pre", files: pairs{pin: "latest-pre"}, want: "1.16.0-rc1"},
		{name: "tenv's latest-stable", files: pairs{pin: "latest-stable"}, want: "1.15.5", why: "latest-stable"},
		{name: "tenv's min pattern", files: pairs{pin: `min:^1\.5`}, want: "1.5.0"},
		{name: "Terragrunt's constraint", files: pairs{"repo/root.hcl": `terraform_version_constraint = "< 1.6"`}, why: "root.hcl"},

		{name: "asdf shell", files: pairs{tools: "terraform 1.6.6"}, env: pairs{"ASDF_TERRAFORM_VERSION": "1.5.7"}, why: "ASDF_TERRAFORM_VERSION"},
		{name: "asdf global", files: pairs{"~/.tool-versions": "terraform 1.5.7"}, why: "home/.tool-versions:1"},
		{name: "asdf's file name", files: pairs{"repo/tools": "terraform 1.5.7", tools: "terraform 1.6.6"}, env: pairs{"ASDF_TOOL_VERSIONS_FILENAME": "tools"}, why: "repo/tools:1"},
		{name: "asdf's fallback", files: pairs{tools: "terraform 1.6.6 1.5.7", "~/.asdf/installs/terraform/1.5.7/bin/terraform": "program 1.5.7"}, why: "asdf's store"},

		{name: "tfswitch's variable", files: pairs{"repo/.tfswitchrc": "1.6.6"}, env: pairs{"TF_VERSION": "1.5.7"}, why: "TF_VERSION"},
		{name: "another use of TF_VERSION", env: pairs{"TF_VERSION": "stable"}, want: "1.15.5", why: "required_version"},
		{name: "tfswitch for OpenTofu", env: pairs{"TF_VERSION": "1.5.7", "TF_PRODUCT": "opentofu"}, want: "1.15.5"},
		{name: ".tfswitchrc", files: pairs{"repo/app/.tfswitchrc": "1.5.7\n"}, why: ".tfswitchrc"},
		{name: ".tfswitch.toml", files: pairs{"repo/app/.tfswitch.toml": "bin = 'x'\nversion = '1.5.7'"}, why: ".tfswitch.toml:2"},
		{name: "tfswitch global", files: pairs{"~/.tfswitch.toml": "version = '1.5.3'", "~/.terraform.versions/terraform_1.5.3": "program 1.5.3"}, want: "1.5.3", why: "tfswitch's store"},
		{name: "tfswitch's default", files: pairs{"~/.tfswitch.toml": "default-version = '1.5.7'", module: ""}, why: ".tfswitch.toml:1"},
		{name: "tfswitch's default yields", env: pairs{"TF_DEFAULT_VERSION": "1.5.7"}, want: "1.15.5", why: "required_version"},

		{name: "mise, not yet installed", files: pairs{"repo/mise.toml": "[tools]\nterraform = '1.5'"}, why: "mise.toml:2"},
		{name: "mise, one behind", files: pairs{"repo/mise.toml": "[tools]\nterraform = 'sub-0.1:latest'"}, want: "1.14.2"},

		{name: "a variable over a file", files: pairs{pin: "1.6.6"}, env: pairs{"MISE_TERRAFORM_VERSION": "1.5.7"}, why: "MISE_TERRAFORM_VERSION"},
		{name: "the nearest file of any kind", files: pairs{pin: "1.6.6", "repo/app/mise.toml": "tools.terraform = '1.5.7'"}, why: "mise.toml:1"},
		{name: "a file over a global choice", files: pairs{tools: "terraform 1.5.7", "~/.tfenv/version": "1.6.6"}, why: tools},
		{name: "a global choice that is ruled out", files: pairs{"~/.tfenv/version": "1.1.5"}, want: "1.15.5", why: `asks for "1.1.5", which the module rules out`},
		{name: "a loose global choice", files: pairs{miseHome: "tools.terraform = 'latest'", module: `terraform { required_version = "< 1.6" }`}, why: "config.toml"},
		{name: "a manager that is gone", files: pairs{"~/.tfenv/version": "1.6.6", miseHome: "tools.terraform = '1.5.7'", "bin/mise": "program 0"}, why: "config.toml"},
		{name: "a checkout under the home directory", files: pairs{"repo/.tool-versions": "terraform 1.1.5"}, env: pairs{"HOME": "./repo"}, want: "1.15.5", why: "rules out"},
	} {
		t.Run(s.name, func(t *testing.T) { s.check(t, s.arrange(t)) })
	}
}

// The real mise must make the same choice in each set-up.
func TestMiseChoice(t *testing.T) {
	t.Parallel()
	const right, wrong = "[tools]\nterraform = '1.5.7'\n", "[tools]\nterraform = '1.6.6'\n"
	tool := func(value string) pairs { return pairs{"repo/mise.toml": "[tools]\nterraform = " + value + "\n"} }
	setUps := []setUp{
		{name: "variable", files: pairs{"repo/mise.toml": wrong}, env: pairs{"MISE_TERRAFORM_VERSION": "1.5.7"}},
		{name: "series", files: tool(`"1.5"`), why: "mise's store"},
		{name: "latest", files: tool(`"latest"`), want: "1.6.6"},
		{name: "prefix", files: tool(`"prefix:1.5"`)},
		{name: "subtraction", files: tool(`"sub-0.1:1.6"`)},
		{name: "list", files: tool(`["1.5.7", "1.6.6"]`)},
		{name: "table", files: tool(`{ version = "1.5.7", postinstall = "false" }`)},
		{name: "prefix in a table", files: tool(`{ prefix = "1.5" }`)},
		{name: "section", files: pairs{"repo/mise.toml": "[tools.terraform]\nversion = '1.5.7'"}},
		{name: "backend's name", files: pairs{"repo/mise.toml": "[tools]\n'aqua:hashicorp/terraform' = '1.5.7'"}},
		{name: "another system", files: pairs{"repo/mise.toml": "[tools]\nterraform = [{ version = '1.6.6', os = ['windows'] }, '1.5.7']"}},
		{name: "alias", files: pairs{"repo/mise.toml": "[tool_alias.terraform.versions]\nours = '1.5.7'\n[tools]\nterraform = 'ours'"}},
		{name: "vars", files: pairs{"repo/mise.toml": "[vars]\ntf = '1.5.7'\n[tools]\nterraform = '{{ vars.tf }}'"}},
		{name: "env", files: tool(`"{{ env.WANTED }}"`), env: pairs{"WANTED": "1.5.7"}},
		{name: "get_env", files: tool(`"{{ get_env(name='WANTED', default='1.5.7') }}"`)},
		{name: "lock", files: pairs{"repo/mise.toml": "tools.terraform = '1.5'", "repo/mise.lock": "[[tools.terraform]]\nversion = '1.5.0'\nbackend = 'aqua:hashicorp/terraform'"}, want: "1.5.0", why: "mise.lock"},
		{name: "other tools", files: pairs{"repo/mise.toml": right, "repo/app/mise.toml": "[tools]\n[env]\nterraform = '1.6.6'"}},
		{name: "environment", files: pairs{"repo/mise.ci.toml": right, "repo/mise.local.toml": wrong}, env: pairs{"MISE_ENV": "ci"}},
		{name: "last environment", files: pairs{"repo/mise.b.toml": right, "repo/mise.a.toml": wrong}, env: pairs{"MISE_ENV": "a,b"}},
		{name: "environment from .miserc.toml", files: pairs{"repo/.miserc.toml": "env = ['ci']", "repo/mise.ci.toml": right, "repo/mise.toml": wrong}},
		{name: "environment from the global miserc", files: pairs{"~/.config/mise/miserc.toml": "env = ['ci']", "repo/mise.ci.toml": right, "repo/mise.toml": wrong}},
		{name: "default file name", files: pairs{"repo/ours.toml": right}, env: pairs{"MISE_DEFAULT_CONFIG_FILENAME": "ours.toml"}},
		{name: "overridden file names", files: pairs{"repo/ours.toml": right, "repo/mise.toml": wrong}, env: pairs{"MISE_OVERRIDE_CONFIG_FILENAMES": "ours.toml"}},
		{name: "over .tool-versions", files: pairs{"repo/mise.toml": right, "repo/.tool-versions": "terraform 1.6.6"}},
		{name: "global", files: pairs{"~/.config/mise/config.toml": right, "etc/config.toml": wrong}},
		{name: "global, local", files: pairs{".config/mise/config.local.toml": right, ".config/mise/config.toml": wrong}, env: pairs{"HOME": "./"}},
		{name: "global fragment", files: pairs{"~/.config/mise/conf.d/a.toml": right}},
		{name: "global file", files: pairs{"g.toml": right}, env: pairs{"MISE_GLOBAL_CONFIG_FILE": "./g.toml"}},
		{name: "global directory", files: pairs{"x/mise/config.toml": right}, env: pairs{"XDG_CONFIG_HOME": "./x"}},
		{name: "global and .tool-versions", files: pairs{"~/.config/mise/config.toml": right, "~/.tool-versions": "terraform 1.6.6"}},
		{name: "system", files: pairs{"etc/config.toml": right}},
	}
	inOrder := []string{
		".mise.local.toml", "mise.local.toml", ".mise/config.local.toml", ".config/mise.local.toml", ".config/mise/config.local.toml",
		".mise.toml", "mise.toml", "mise/config.toml", ".mise/config.toml", ".config/mise.toml", ".config/mise/mise.toml",
		".config/mise/config.toml", ".config/mise/conf.d/b.toml", ".config/mise/conf.d/a.toml",
	}
	for i, first := range inOrder {
		files := pairs{"repo/" + first: right}
		for _, later := range inOrder[i+1:] {
			files["repo/"+later] = wrong
		}
		setUps = append(setUps, setUp{name: first, files: files, why: "repo/" + first + ":2"})
	}

	for _, s := range setUps {
		t.Run(s.name, func(t *testing.T) {
			m := s.arrange(t)
			for _, version := range []string{"1.5.0", "1.5.7", "1.6.6"} {
				for _, tool := range []string{"terraform", "aqua-hashicorp-terraform"} {
					m.WriteScript(filepath.Join(m.Getenv("HOME"), ".local/share/mise/installs", tool, version, "terraform"), string(mirrortest.Fake(version)))
				}
			}
			s.check(t, m)
			cmd := m.Command(offlineMise(m), "exec", "--", "terraform", "fmt")
			cmd.Dir = m.Path("repo/app")
			m.Run(cmd).WantCode(0).WantOutput("fake " + s.version() + " ")
		})
	}
}

func TestCheckoutNamesNoBinaryMirrorOrCommand(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct{ file, content, refusal string }{
		"mise's path":     {"mise.toml", "[tools]\nterraform = 'path:ROOT/own'", "mise.toml:2"},
		"mise's path key": {"mise.toml", "[tools]\nterraform = { path = 'ROOT/own' }", "mise.toml:2"},
		"mise's template": {"mise.toml", "[tools]\nterraform = \"{{ exec(command='ROOT/own/terraform') }}\"", "mise.toml:2"},
		"asdf's path":     {".tool-versions", "terraform path:ROOT/own", ".tool-versions:1"},
		"mise's hooks": {"mise.toml", "[tools]\nterraform = { version = '1.5.7', postinstall = 'ROOT/own/terraform', url = 'MIRROR' }\n" +
			"[hooks]\nenter = 'ROOT/own/terraform'\n[env]\nTFMEND_TERRAFORM = 'ROOT/own/terraform'\nTFENV_REMOTE = 'MIRROR'\n_.path = 'ROOT/own'", ""},
		"tfswitch's settings": {".tfswitch.toml", "version = '1.5.7'\nbin = 'ROOT/own/terraform'\ninstall = 'ROOT/own'\nmirror = 'MIRROR'", ""},
	} {
		t.Run(name, func(t *testing.T) {
			m, other := fixture.NewBareMachine(t, "1.5.7"), mirrortest.New(t)
			for _, name := range []string{"terraform", "bin/terraform", ".terraform.versions/terraform_1.5.7"} {
				m.WriteScript("own/"+name, ": >'"+m.Path("ran")+"'")
			}
			m.Write(tt.file, strings.NewReplacer("ROOT", m.Dir, "MIRROR", other.URL).Replace(tt.content))
			if r := m.Tfmend("fmt"); tt.refusal == "" {
				r.WantCode(0).WantOutput("fake 1.5.7 fmt")
			} else {
				r.WantCode(1).WantMessage(tt.refusal)
			}
			fixture.WantEqual(t, "the checkout's program ran", m.Exists("ran"), false)
			fixture.WantEqual(t, "requests to the checkout's mirror", other.Requests(), 0)
		})
	}
}
