//go:build unix

package install

import (
	"path/filepath"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/internal/mirrortest"
)

func TestMendManagesVersions(t *testing.T) {
	t.Parallel()
	m := fixture.NewBareMachine(t, "1.5.7", "1.9.0", "1.10.0")
	installed := func(version string) fixture.PrintedBinary {
		return fixture.PrintedBinary{Version: version, Path: filepath.Join(m.Getenv("TFMEND_HOME"), "versions", version, "terraform")}
	}
	printed := func(args ...string) []fixture.PrintedBinary {
		return fixture.JSONLines[fixture.PrintedBinary](t, m.Tfmend(append([]string{"-chdir=app", "mend"}, append(args, "-json")...)...).WantCode(0))
	}
	for _, pin := range []string{"latest", "~> 1.5", "1.5.7"} {
		m.Write("app/.terraform-version", pin)
		m.Tfmend("-chdir=app", "mend", "which").WantCode(1).WantMessage(pin, "mend install")
	}
	fixture.WantEqual(t, "the list", printed("list"), nil)
	fixture.WantEqual(t, "requests to the mirror", m.Site.Requests(), 0)

	fixture.WantEqual(t, "the pin", printed("install"), []fixture.PrintedBinary{installed("1.5.7")})
	fixture.WantEqual(t, "a constraint", printed("install", "< 1.10"), []fixture.PrintedBinary{installed("1.9.0")})
	m.Tfmend("mend", "install", "latest").WantCode(0).WantMessage("installing Terraform 1.10.0")
	m.Tfmend("mend", "install", "1.10.0").WantCode(0).WantSilence().WantOutput(installed("1.10.0").Path)
	m.Tfmend("mend", "install", "newest").WantCode(1).WantMessage(`"newest" is not a Terraform version`)
	fixture.WantEqual(t, "the list", printed("list"), []fixture.PrintedBinary{installed("1.10.0"), installed("1.9.0"), installed("1.5.7")})

	which := m.Tfmend("-chdir=app", "mend", "which").WantCode(0).WantMessage("1.5.7", "app/.terraform-version")
	fixture.WantEqual(t, "the path", which.Stdout, installed("1.5.7").Path+"\n")
	m.Write("app/.terraform-version", `latest:^1\.9`)
	m.Tfmend("-chdir=app", "mend", "which").WantCode(0).WantOutput(installed("1.9.0").Path).WantMessage("may choose another")
	m.Setenv("TFMEND_TERRAFORM", m.WriteScript("tofu", string(mirrortest.Fake("1.6.0"))))
	fixture.WantEqual(t, "a named binary's version", printed("which")[0].Version, "1.6.0")

	m.Tfmend("mend", "uninstall", "v1.9.0").WantCode(0).WantMessage("removed")
	m.Tfmend("mend", "uninstall", "1.9.0").WantCode(1).WantMessage("not installed")
	m.Tfmend("mend", "uninstall", "..").WantCode(1).WantMessage("not a whole version")
	fixture.WantEqual(t, "the list", printed("list"), []fixture.PrintedBinary{installed("1.10.0"), installed("1.5.7")})
}

func TestMendLink(t *testing.T) {
	t.Parallel()
	m := fixture.NewBareMachine(t)
	tfmend := harness.Tfmend(t)
	m.Place("older", tfmend, "cp")
	for dir, form := range map[string]string{"it's $(a) bin": "export PATH=", "older": "export PATH=", "a:b c": "alias terraform="} {
		line := m.Tfmend("mend", "link", dir).WantCode(0).WantOutput(form).Stdout
		m.Run(m.Command("/bin/sh", "-c", line+"terraform mend version")).WantCode(0).WantOutput("tfmend (devel)")

		type link struct{ Path, Profile string }
		fixture.WantEqual(t, "linking again", fixture.JSONLines[link](t, m.Tfmend("mend", "link", "-json", dir).WantCode(0)),
			[]link{{m.Path(dir + "/terraform"), strings.TrimSpace(line)}})
		m.Run(m.Command("/bin/sh", "-c", `[ -L "$0" ]`, dir+"/terraform")).WantCode(0)
	}

	real := m.Read(m.WriteScript("real/terraform", string(mirrortest.Fake("1.6.0"))))
	m.Tfmend("mend", "link", "real").WantCode(1).WantMessage("is not tfmend")
	fixture.WantEqual(t, "the real Terraform", m.Read("real/terraform"), real)
	m.Tfmend("mend", "link", "real/terraform").WantCode(1).WantMessage("not a directory")
}
