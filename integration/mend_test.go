//go:build unix

package integration

import (
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"tfmend/integration/internal/harness"
	"tfmend/internal/mirrortest"
)

var mendCommandNames = strings.Fields("doctor explain state undo report which install list uninstall link version")

type printedBinary struct{ Version, Path, Why string }

func TestMendHelpAndUsage(t *testing.T) {
	t.Parallel()
	m := newBareMachine(t)
	m.Setenv("TFMEND_CLUSTER_CHANGE", "bad")
	m.Setenv("TFMEND_LOG", "bad")
	m.Setenv("TF_CLI_ARGS", `-version "unclosed`)
	m.Tfmend("mend").WantCode(0).WantOutput(mendCommandNames...).WantSilence()
	m.Tfmend("mend", "-help").WantCode(0).WantOutput(mendCommandNames...).WantSilence()
	for _, name := range mendCommandNames {
		help := m.Tfmend("mend", name, "-help").WantCode(0).WantOutput("Usage: terraform mend " + name).WantSilence()
		wantEqual(t, name+" takes -json", strings.Contains(help.Stdout, "-json"), name != "undo" && name != "uninstall")
		m.Tfmend("mend", name, "-force").WantCode(1).WantMessage("-force", "usage: terraform mend "+name)
		if name != "report" {
			m.Tfmend("mend", name, "a", "b").WantCode(1).WantMessage("unexpected argument")
		}
	}
	m.Tfmend("mend", "docter").WantCode(1).WantMessage("docter", "doctor, explain")
	m.Tfmend("mend", "link").WantCode(1).WantMessage("DIR is missing")
	m.Tfmend("mend", "list").WantCode(1).WantMessage("TFMEND_LOG")

	type version struct{ Version, Platform string }
	wantEqual(t, "the version", jsonLines[version](t, m.Tfmend("mend", "version", "-json").WantCode(0)),
		[]version{{"(devel)", runtime.GOOS + "_" + runtime.GOARCH}})
	wantEqual(t, "requests to the mirror", m.site.Requests(), 0)
}

func TestMendManagesVersions(t *testing.T) {
	t.Parallel()
	m := newBareMachine(t, "1.5.7", "1.9.0", "1.10.0")
	installed := func(version string) printedBinary {
		return printedBinary{Version: version, Path: filepath.Join(m.Getenv("TFMEND_HOME"), "versions", version, "terraform")}
	}
	printed := func(args ...string) []printedBinary {
		return jsonLines[printedBinary](t, m.Tfmend(append([]string{"-chdir=app", "mend"}, append(args, "-json")...)...).WantCode(0))
	}
	for _, pin := range []string{"latest", "~> 1.5", "1.5.7"} {
		m.Write("app/.terraform-version", pin)
		m.Tfmend("-chdir=app", "mend", "which").WantCode(1).WantMessage(pin, "mend install")
	}
	wantEqual(t, "the list", printed("list"), nil)
	wantEqual(t, "requests to the mirror", m.site.Requests(), 0)

	wantEqual(t, "the pin", printed("install"), []printedBinary{installed("1.5.7")})
	wantEqual(t, "a constraint", printed("install", "< 1.10"), []printedBinary{installed("1.9.0")})
	m.Tfmend("mend", "install", "latest").WantCode(0).WantMessage("installing Terraform 1.10.0")
	m.Tfmend("mend", "install", "1.10.0").WantCode(0).WantSilence().WantOutput(installed("1.10.0").Path)
	m.Tfmend("mend", "install", "newest").WantCode(1).WantMessage(`"newest" is not a Terraform version`)
	wantEqual(t, "the list", printed("list"), []printedBinary{installed("1.10.0"), installed("1.9.0"), installed("1.5.7")})

	which := m.Tfmend("-chdir=app", "mend", "which").WantCode(0).WantMessage("1.5.7", "app/.terraform-version")
	wantEqual(t, "the path", which.Stdout, installed("1.5.7").Path+"\n")
	m.Write("app/.terraform-version", `latest:^1\.9`)
	m.Tfmend("-chdir=app", "mend", "which").WantCode(0).WantOutput(installed("1.9.0").Path).WantMessage("may choose another")
	m.Setenv("TFMEND_TERRAFORM", m.WriteScript("tofu", string(mirrortest.Fake("1.6.0"))))
	wantEqual(t, "a named binary's version", printed("which")[0].Version, "1.6.0")

	m.Tfmend("mend", "uninstall", "v1.9.0").WantCode(0).WantMessage("removed")
	m.Tfmend("mend", "uninstall", "1.9.0").WantCode(1).WantMessage("not installed")
	m.Tfmend("mend", "uninstall", "..").WantCode(1).WantMessage("not a whole version")
	wantEqual(t, "the list", printed("list"), []printedBinary{installed("1.10.0"), installed("1.5.7")})
}

func TestMendLink(t *testing.T) {
	t.Parallel()
	m := newBareMachine(t)
	tfmend := harness.Tfmend(t)
	m.place("older", tfmend, "cp")
	for dir, form := range map[string]string{"it's $(a) bin": "export PATH=", "older": "export PATH=", "a:b c": "alias terraform="} {
		line := m.Tfmend("mend", "link", dir).WantCode(0).WantOutput(form).Stdout
		m.Run(m.Command("/bin/sh", "-c", line+"terraform mend version")).WantCode(0).WantOutput("tfmend (devel)")

		type link struct{ Path, Profile string }
		wantEqual(t, "linking again", jsonLines[link](t, m.Tfmend("mend", "link", "-json", dir).WantCode(0)),
			[]link{{m.Path(dir + "/terraform"), strings.TrimSpace(line)}})
		m.Run(m.Command("/bin/sh", "-c", `[ -L "$0" ]`, dir+"/terraform")).WantCode(0)
	}

	real := m.Read(m.WriteScript("real/terraform", string(mirrortest.Fake("1.6.0"))))
	m.Tfmend("mend", "link", "real").WantCode(1).WantMessage("is not tfmend")
	wantEqual(t, "the real Terraform", m.Read("real/terraform"), real)
	m.Tfmend("mend", "link", "real/terraform").WantCode(1).WantMessage("not a directory")
}
