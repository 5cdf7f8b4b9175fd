//go:build unix

package commands

import (
	"runtime"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
)

var mendCommandNames = strings.Fields("doctor explain state undo report which install list uninstall link version")

func TestMendHelpAndUsage(t *testing.T) {
	t.Parallel()
	m := fixture.NewBareMachine(t)
	m.Setenv("TFMEND_CLUSTER_CHANGE", "bad")
	m.Setenv("TFMEND_LOG", "bad")
	m.Setenv("TF_CLI_ARGS", `-version "unclosed`)
	m.Tfmend("mend").WantCode(0).WantOutput(mendCommandNames...).WantSilence()
	m.Tfmend("mend", "-help").WantCode(0).WantOutput(mendCommandNames...).WantSilence()
	for _, name := range mendCommandNames {
		help := m.Tfmend("mend", name, "-help").WantCode(0).WantOutput("Usage: terraform mend " + name).WantSilence()
		fixture.WantEqual(t, name+" takes -json", strings.Contains(help.Stdout, "-json"), name != "undo" && name != "uninstall")
		m.Tfmend("mend", name, "-force").WantCode(1).WantMessage("-force", "usage: terraform mend "+name)
		if name != "report" {
			m.Tfmend("mend", name, "a", "b").WantCode(1).WantMessage("unexpected argument")
		}
	}
	m.Tfmend("mend", "docter").WantCode(1).WantMessage("docter", "doctor, explain")
	m.Tfmend("mend", "link").WantCode(1).WantMessage("DIR is missing")
	m.Tfmend("mend", "list").WantCode(1).WantMessage("TFMEND_LOG")

	type version struct{ Version, Platform string }
	fixture.WantEqual(t, "the version", fixture.JSONLines[version](t, m.Tfmend("mend", "version", "-json").WantCode(0)),
		[]version{{"(devel)", runtime.GOOS + "_" + runtime.GOARCH}})
	fixture.WantEqual(t, "requests to the mirror", m.Site.Requests(), 0)
}
