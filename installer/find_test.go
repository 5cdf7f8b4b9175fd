//go:build unix

package installer

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
)

type files map[string]string

func TestFindChooses(t *testing.T) {
	const (
		dir  = "repo/stack"
		pin  = dir + "/.terraform-version"
		main = dir + "/main.tf"
	)
	tests := []struct {
		name             string
		env, tfenv, plan string
		files            files
		want, why        string
	}{
		{name: "TFMEND_VERSION first", env: "1.4.0", tfenv: "1.5.0", files: files{pin: "1.5.7"}, want: "1.4.0", why: "TFMEND_VERSION"},
		{name: "then tfenv's variable", tfenv: "1.5.0", files: files{pin: "1.5.7"}, want: "1.5.0", why: "TFENV_TERRAFORM_VERSION"},
		{name: "pin file over module", files: files{pin: "1.5.7", main: requires("1.4.0")}, want: "1.5.7", why: pin},
		{name: "own format first", files: files{pin: "1.5.7", dir + "/.tool-versions": "terraform 1.4.0"}, want: "1.5.7"},
		{name: "nearest file", files: files{"repo/.terraform-version": "1.5.7", dir + "/.tool-versions": "terraform 1.4.0 1.5.0"}, want: "1.4.0"},
		{name: "past other tools", files: files{"repo/.terraform-version": "1.5.7", dir + "/.tool-versions": "terraform-docs 1.4.0"}, want: "1.5.7"},
		{name: "home directory", files: files{"home/.terraform-version": "1.5.0", main: requires("1.4.0")}, want: "1.5.0"},
		{name: "series", files: files{pin: "1.5"}, want: "1.5.7"},
		{name: "latest ignores PATH", files: files{pin: "latest", "bin1/terraform": fake("1.5.0")}, want: "1.10.0"},
		{name: "latest by pattern", files: files{pin: `latest:^1\.5`}, want: "1.5.7"},
		{name: "latest prerelease", files: files{pin: "latest:rc"}, want: "1.11.0-rc1"},
		{name: "asdf prefix", files: files{dir + "/.tool-versions": "terraform latest:1.1"}, want: "1.1.5"},
		{name: "latest-allowed", files: files{pin: "latest-allowed", main: requires("< 1.6"), "bin1/terraform": fake("1.4.0")}, want: "1.5.7"},
		{name: "min-required", files: files{pin: "min-required", main: requires(">= 1.5"), "bin1/terraform": fake("1.5.7")}, want: "1.5.0"},
		{name: "min-required, open bound", files: files{pin: "min-required", main: requires("> 1.5.0")}, want: "1.5.7"},
		{name: "system", files: files{dir + "/.tool-versions": "terraform system", "bin1/terraform": fake("1.4.0")}, want: "1.4.0"},

		{name: "constraints combine", files: files{main: requires(">= 1.4"), dir + "/v.tf.json": `{"terraform": {"required_version": "< 1.5.7"}}`}, want: "1.5.0", why: "main.tf, v.tf.json"},
		{name: "last override wins", files: files{main: requires("1.4.0"), dir + "/a_override.tf": requires("1.5.0"), dir + "/override.tf": requires("1.5.7")}, want: "1.5.7"},
		{name: "ignored files", files: files{main: requires("1.4"), dir + "/.old.tf": requires("9"), main + "~": requires("9"), dir + "/#a.tf#": requires("9"), dir + "/sub.tf/a.tf": requires("9"), dir + "/a.json": requires("9")}, want: "1.4.0"},
		{name: "only real settings", files: files{main: "# required_version = \"1.4.0\"\nlocals {\n a = <<E\n" + requires("1.4.0") + "E\n}\n"}, want: "1.10.0"},
		{name: "two blocks in a file", files: files{main: requires(">= 1.4") + requires("< 1.5")}, want: "1.4.0"},
		{name: "syntax error after the pin", files: files{main: requires("1.4.0") + "resource {{"}, want: "1.4.0"},
		{name: "syntax errors", files: files{main: "terraform { required_version = ", dir + "/a.tf.json": `{"required_version`}, want: "1.10.0"},
		{name: "bad constraints", files: files{main: requires("soon") + "terraform {\nrequired_version = var.v\n}\nterraform {\nrequired_version = null\n}"}, want: "1.10.0"},
		{name: "module accepts a prerelease on PATH", files: files{main: requires(">= 1.5"), "bin1/terraform": fake("1.12.0-beta1")}, want: "1.12.0-beta1"},

		{name: "PATH before home", files: files{main: requires(">= 1.5"), "bin1/terraform": fake("1.4.0"), "bin2/terraform": fake("1.5.1"), "tfmend/versions/1.6.0/terraform": fake("1.6.0")}, want: "1.5.1", why: "on PATH"},
		{name: "home before tfenv", files: files{main: requires(">= 1.5"), "tfmend/versions/1.6.0/terraform": fake("1.6.0"), "home/.tfenv/versions/1.7.0/terraform": fake("1.7.0")}, want: "1.6.0", why: "TFMEND_HOME"},
		{name: "tfenv", files: files{pin: "1.7.0", "home/.tfenv/versions/1.7.0/terraform": fake("1.7.0")}, want: "1.7.0", why: "tfenv"},
		{name: "tenv", files: files{pin: "1.7.0", "home/.tenv/Terraform/1.7.0/terraform": fake("1.7.0")}, want: "1.7.0", why: "tenv"},
		{name: "asdf", files: files{pin: "1.7.0", "home/.asdf/installs/terraform/1.7.0/bin/terraform": fake("1.7.0")}, want: "1.7.0", why: "asdf"},
		{name: "-json is ignored", files: files{pin: "0.12.31", "bin1/terraform": "#!/bin/sh\necho Terraform wrapper; echo Terraform v0.12.31"}, want: "0.12.31"},
		{name: "no pin, PATH", files: files{"bin2/terraform": fake("1.2.0"), "tfmend/versions/1.6.0/terraform": fake("1.6.0")}, want: "1.2.0"},
		{name: "no pin, silent script", files: files{"bin1/terraform": "#!/bin/sh\n"}, want: "", why: "on PATH"},
		{name: "no pin, installed", files: files{"tfmend/versions/1.6.0/terraform": fake("1.6.0"), "tfmend/versions/1.12.0/terraform": fake("1.12.0")}, want: "1.12.0"},
		{name: "no pin, newest release", want: "1.10.0", why: "no version is pinned"},

		{name: "plan settles a range", plan: "1.5.0", files: files{main: requires(">= 1.4"), "bin1/terraform": fake("1.5.7")}, want: "1.5.0", why: "saved plan"},
		{name: "exact pin over plan", plan: "1.5.0", files: files{pin: "1.5.7"}, want: "1.5.7"},
		{name: "plan names no path", plan: "../1.5.0", want: "1.10.0"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			m := newSandbox(t, "1.1.5", "1.4.0", "1.5.0", "1.5.7", "1.10.0", "1.11.0-rc1")
			m.cfg.Version = tt.env
			t.Setenv("TFENV_TERRAFORM_VERSION", tt.tfenv)
			for name, content := range tt.files {
				m.write(name, content)
			}
			tf, err := m.installer().Find(t.Context(), dir, tt.plan)
			if err != nil || tf.Version != tt.want || !strings.Contains(tf.Why, tt.why) {
				t.Fatalf("got %+v, %v; want %s because of %q", tf, err, tt.want, tt.why)
			}

			requests := m.site.Requests()
			again, err := m.installer().Find(t.Context(), dir, tt.plan)
			if err != nil || again.Path != tf.Path || m.site.Requests() != requests {
				t.Errorf("warm start: got %+v, %v, after %d requests", again, err, m.site.Requests()-requests)
			}
		})
	}
}

func TestFindRefuses(t *testing.T) {
	tests := []struct {
		name  string
		files files
		want  []string
	}{
		{"oversize", files{".terraform-version": "1.5.7" + strings.Repeat("\n", maxPinFileSize)}, []string{".terraform-version", "too large"}},
		{"conflict", files{"a.tf": requires("1.5.7"), "b.tf": requires("< 1.5")}, []string{"a.tf, b.tf", "no release"}},
		{"only a prerelease fits", files{"a.tf": requires(">= 1.6")}, []string{">= 1.6", "no release"}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			m := newSandbox(t, "1.5.7", "1.6.0-rc1")
			for name, content := range tt.files {
				m.write(name, content)
			}
			_, err := m.installer().Find(t.Context(), ".", "")
			wantError(t, err, tt.want...)
		})
	}
}

func TestTfenvVariableIsJudgedOnlyWhenUsed(t *testing.T) {
	m := newSandbox(t, "1.5.7")
	t.Setenv("TFENV_TERRAFORM_VERSION", "soon")
	_, err := m.installer().Find(t.Context(), ".", "")
	wantError(t, err, "TFENV_TERRAFORM_VERSION", `"soon"`)
	m.cfg.Version = "1.5.7"
	m.cfg.Terraform = m.find(".").Path
	m.cfg.Version = ""
	m.find(".")
}

func TestGlobalFileIsNotReadOnTheWayUp(t *testing.T) {
	m := newSandbox(t, "1.5.7", "1.6.0")
	m.write("home/.tfswitch.toml/not-a-file", "")
	m.write("home/mise.toml", "[tools]\nterraform = \"1.5.7\"\n")
	m.write("home/project/main.tf", "")
	if tf := m.find("home/project"); tf.Version != "1.5.7" {
		t.Errorf("got %+v", tf)
	}
}

func TestBadToolVersionIsQuotedAsWritten(t *testing.T) {
	m := newSandbox(t)
	m.write(".tool-versions", "terraform sub-2:1.5")
	_, err := m.installer().Find(t.Context(), ".", "")
	wantError(t, err, `"sub-2:1.5" is not a Terraform version`)
}

func TestPipesAreNotRead(t *testing.T) {
	m := newSandbox(t, "1.5.7")
	m.must(syscall.Mkfifo("main.tf", 0o644))
	m.find(".")
	m.must(syscall.Mkfifo(".terraform-version", 0o644))
	_, err := m.installer().Find(t.Context(), ".", "")
	wantError(t, err, "not a regular file")
}

func TestChdirFollowsLinksAsTheSystemDoes(t *testing.T) {
	m := newSandbox(t, "1.5.7", "1.6.0")
	m.write("real/a/main.tf", "")
	m.write("real/b/.terraform-version", "1.5.7")
	m.must(os.Symlink("real/a", "link"))
	if tf := m.find("link/../b"); tf.Version != "1.5.7" {
		t.Errorf("got %+v", tf)
	}
}

func TestPathVersionIsCachedUntilTheFileChanges(t *testing.T) {
	m := newSandbox(t)
	m.write("bin1/terraform", m.counted("1.5.7"))
	m.find(".")
	if tf := m.find("."); tf.Version != "1.5.7" || m.runs() != 1 {
		t.Errorf("got %+v after %d probes", tf, m.runs())
	}
	m.write("bin1/terraform", m.counted("1.10.0"))
	if tf := m.find("."); tf.Version != "1.10.0" {
		t.Errorf("after an upgrade got %+v", tf)
	}
}

func TestFindNeedsNoHome(t *testing.T) {
	m := newSandbox(t)
	m.write("bin1/terraform", fake("1.5.7"))
	m.write("file", "")
	t.Setenv("HOME", "")
	t.Setenv("XDG_CACHE_HOME", "")
	for _, home := range []string{"", "file/tfmend"} {
		m.cfg.Home = home
		if tf := m.find("."); tf.Version != "1.5.7" || len(m.messages) > 0 || len(m.files(".")) != 2 {
			t.Errorf("home %q: got %+v, %q, %q", home, tf, m.messages, m.files("."))
		}
	}
}

func TestCheckoutSuppliesNoBinary(t *testing.T) {
	m := newSandbox(t, "1.5.7")
	m.write("terraform", m.counted("1.5.7"))
	m.write(".tfenv/versions/1.5.7/terraform", m.counted("1.5.7"))
	t.Setenv("PATH", ".:")
	t.Setenv("HOME", "")
	if tf := m.find("."); tf.Path != m.path("tfmend/versions/1.5.7/terraform") || m.runs() != 0 {
		t.Errorf("got %+v after %d runs", tf, m.runs())
	}
}

func TestProbeEnvironment(t *testing.T) {
	m := newSandbox(t)
	t.Setenv("TF_CLI_ARGS", "-x")
	t.Setenv("TF_CLI_ARGS_version", "-x")
	t.Setenv("CHECKPOINT_DISABLE", "")
	m.write("bin1/terraform", "#!/bin/sh\necho Terraform v1.5.$CHECKPOINT_DISABLE$TF_CLI_ARGS$TF_CLI_ARGS_version")
	if tf := m.find("."); tf.Version != "1.5.1" {
		t.Errorf("got %+v", tf)
	}
}

func TestManagerShim(t *testing.T) {
	m := newSandbox(t, "1.6.0")
	m.write("tfenv/bin/terraform", `#!/bin/sh
[ "$TFENV_AUTO_INSTALL" = false ] || exit 1
echo >>runs; read -r v <current; echo "Terraform v$v"`)
	m.must(os.Mkdir("bin1", 0o755))
	m.must(os.Symlink("../tfenv/bin/terraform", "bin1/terraform"))
	m.write("current", "1.5.7")

	m.cfg.Version = "1.5.7"
	if tf := m.find("."); tf.Path != m.path("bin1/terraform") {
		t.Errorf("with the right version behind it, got %+v", tf)
	}

	m.write("current", "1.4.0")
	m.cfg.Version = ">= 1.5"
	if tf := m.find("."); tf.Version != "1.6.0" {
		t.Errorf("after its version changed, got %+v", tf)
	}

	runs := m.runs()
	m.write("tfenv/versions/1.3.0/terraform", fake("1.3.0"))
	m.cfg.Version = "1.3.0"
	if tf := m.find("."); tf.Path != m.path("tfenv/versions/1.3.0/terraform") {
		t.Errorf("with the version in its store, got %+v", tf)
	}
	m.cfg.Version = ""
	if tf := m.find("."); tf.Path != m.path("bin1/terraform") || tf.Version != "" {
		t.Errorf("with no pin, got %+v", tf)
	}
	if m.runs() != runs {
		t.Error("a warm start ran the shim")
	}
}

func TestNamedTerraform(t *testing.T) {
	m := newSandbox(t)
	m.write("tools/tofu", m.counted("1.11.5"))
	m.write(".terraform-version", "nonsense")
	m.cfg.Terraform = "tools/tofu"
	tf := m.find("elsewhere")
	if tf.Path != m.path("tools/tofu") || m.runs() != 0 || len(tf.Env) != 1 {
		t.Fatalf("got %+v after %d runs", tf, m.runs())
	}

	// The script comes back with the same command: a loop.
	name, trail, _ := strings.Cut(tf.Env[0], "=")
	t.Setenv(name, trail)
	_, err := m.installer().Find(t.Context(), ".", "")
	wantError(t, err, "TFMEND_TERRAFORM", "leads back")
	// From another directory it is a provisioner.
	t.Chdir("tools")
	m.cfg.Terraform = tf.Path
	m.find(".")

	m.cfg.Terraform = "/bin/sh"
	if tf := m.find("."); len(tf.Env) != 0 {
		t.Errorf("a native binary got %q", tf.Env)
	}
	m.cfg.Terraform = "missing"
	_, err = m.installer().Find(t.Context(), ".", "")
	wantError(t, err, "TFMEND_TERRAFORM", "missing", "no such file")
}

func TestOnPathMarksSelf(t *testing.T) {
	m := newSandbox(t)
	own, err := os.Executable()
	m.must(err)
	m.must(os.Mkdir("bin1", 0o755))
	m.must(os.Symlink(own, "bin1/terraform"))
	m.write("bin2/terraform", "#!/bin/sh\necho "+probeAnswer)
	m.write("bin3/terraform", fake("1.5.7"))
	t.Setenv("PATH", os.Getenv("PATH")+":"+m.path("bin3")+":"+m.path("bin1"))

	want := []Candidate{
		{Path: m.path("bin1/terraform"), Self: true},
		{Path: m.path("bin2/terraform"), Self: true},
		{Path: m.path("bin3/terraform"), Version: "1.5.7"},
	}
	if got := m.installer().OnPath(); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if tf := m.find("."); tf.Path != want[2].Path {
		t.Errorf("got %+v", tf)
	}
}
