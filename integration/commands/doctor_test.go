//go:build unix

package commands

import (
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/internal/mirrortest"
	"tfmend/rules"
)

type printedOnPath struct {
	Path, Version string
	Tfmend        bool
}

type printedCheckup struct {
	Tfmend                struct{ Version, Platform string }
	Terraform             *fixture.PrintedBinary
	Path                  []printedOnPath
	Settings              []struct{ Name, Value string }
	TeamFile              string `json:"team_file"`
	State                 string
	Credentials           []printedExpiry
	Protection            []printedProtection
	Damage                []rules.Edit
	Skip, Notes, Problems []string
}

func TestDoctorDescribesTheSetUp(t *testing.T) {
	t.Parallel()
	m := fixture.NewBareMachine(t)
	link := m.Place("link", harness.Tfmend(t), "ln", "-s")
	real := m.WriteScript("real/terraform", string(mirrortest.Fake("1.6.0")))
	m.SetPath("link", "real")
	m.Write(".terraform-version", "1.6.0")
	m.Write(".tfmend.hcl", `skip = ["null-identity"]`)
	m.Tfmend("mend", "doctor").WantCode(0).WantSilence().
		WantOutput("1. "+link+" (tfmend) 2. "+real+" (1.6.0)", `.terraform-version asks for "1.6.0"`, "No problems found")

	m.Write("terraform.tfstate", fixture.DamagedPodState)
	c := fixture.JSONLines[printedCheckup](t, m.Tfmend("mend", "doctor", "-json").WantCode(1).WantOutput("terraform mend state"))[0]
	fixture.WantEqual(t, "the chosen Terraform", c.Terraform.Path, real)
	fixture.WantEqual(t, "PATH", c.Path, []printedOnPath{{link, "", true}, {real, "1.6.0", false}})
	fixture.WantEqual(t, "the team's file", c.TeamFile, m.Path(".tfmend.hcl"))
	fixture.WantEqual(t, "the skipped rules", c.Skip, []string{"null-identity"})
	fixture.WantEqual(t, "the damage", c.Damage, []rules.Edit{{Rule: rules.NullIdentity, Address: fixture.DamagedPod}})
	fixture.WantEqual(t, "the notes", c.Notes, nil)
	fixture.WantEqual(t, "the state", m.Read(c.State), fixture.DamagedPodState)

	m.SetPath("real", "link")
	m.Write("terraform.tfstate", "")
	m.Write("errored.tfstate", "")
	m.Tfmend("mend", "doctor").WantCode(1).WantOutput("not the first terraform on PATH", "is empty", "errored.tfstate is left")
}

func TestDoctorDownloadsNothing(t *testing.T) {
	t.Parallel()
	m := fixture.NewBareMachine(t, "1.5.7")
	m.Write(".terraform/terraform.tfstate", `{"backend": {"type": "s3"}}`)
	for _, pin := range []string{"1.5.7", "latest", "system"} {
		m.Write(".terraform-version", pin)
		m.Tfmend("mend", "doctor").WantCode(0).WantOutput("the next command installs it", "s3 backend", "was not checked")
	}
	fixture.WantEqual(t, "requests to the mirror", m.Site.Requests(), 0)
}

func TestDoctorWorksWhenEverythingIsBad(t *testing.T) {
	t.Parallel()
	m := fixture.NewBareMachine(t)
	m.WriteScript("real/terraform", string(mirrortest.Fake("1.6.0")))
	m.SetPath("real")
	m.Write("terraform.tfstate", fixture.DamagedPodState)
	m.Write(".tfmend.hcl", "mirror = 1")
	m.Write(".terraform-version", "one")
	for _, name := range []string{"TFMEND_LOG", "TFMEND_CLUSTER_CHANGE", "TFMEND_MIRROR", "TFMEND_VERSION"} {
		m.Setenv(name, "bad")
	}
	m.Tfmend("mend", "doctor").WantCode(1).WantOutput(
		"TFMEND_LOG in", "TFMEND_CLUSTER_CHANGE in", "TFMEND_MIRROR must", `TFMEND_VERSION: "bad"`, ".tfmend.hcl:1",
		"real/terraform (1.6.0)", "damaged: "+fixture.DamagedPod)
	m.Unsetenv("TFMEND_VERSION")
	m.Tfmend("mend", "doctor").WantCode(1).WantOutput(`.terraform-version:1: "one"`, "damaged: "+fixture.DamagedPod)
}

func TestDoctorPrintsNoSecret(t *testing.T) {
	t.Parallel()
	m := fixture.NewBareMachine(t)
	m.Setenv("TFMEND_TERRAFORM", m.WriteScript("terraform", `echo 'Error: GET /state?key=hunter2 failed' >&2; exit 1`))
	m.Write(".terraform/terraform.tfstate", `{"backend": {"type": "http", "config": {"password": "hunter2"}}}`)
	names := []string{"TFMEND_REFRESH_COMMAND", "TFMEND_MISSPELT", "TF_VAR_password", "TF_CLI_ARGS", "TF_CLI_ARGS_plan", "TF_TOKEN_example_com", "KUBE_TOKEN"}
	for _, name := range names {
		m.Setenv(name, "-var=password=hunter2")
	}
	for _, mirror := range []string{
		"http://me:hunter2@127.0.0.1:1", "http://hunter2@127.0.0.1:1", "http://127.0.0.1:1/hunter2/", "http://127.0.0.1:1/?key=hunter2",
		"http://hunter2:1/x@127.0.0.1:1", "http://hunter2#x@127.0.0.1:1", "me:hunter2@127.0.0.1", "hunter2",
	} {
		m.Setenv("TFMEND_MIRROR", mirror)
		for _, format := range []string{"-no-color", "-json"} {
			m.Tfmend("mend", "doctor", format).WantCode(1).WantOutput(names...).WantOutput("terraform state pull").WantHidden("hunter2")
		}
	}
}
