//go:build unix

package repair

import (
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func withSerial(state, serial string) string {
	return strings.Replace(state, `"serial": 7`, `"serial": `+serial, 1)
}

// A bare machine has no Terraform, and a local state needs none.
func TestMendStateAndUndoWithoutTerraform(t *testing.T) {
	t.Parallel()
	for file, operand := range map[string][]string{"terraform.tfstate": nil, "pulled state.json": {"pulled state.json"}} {
		t.Run(file, func(t *testing.T) {
			m := fixture.NewBareMachine(t, "1.5.7")
			m.Setenv("TF_CLI_ARGS", "-state=other.tfstate -lock=false -json")
			file = "app/" + file
			m.Write(file, fixture.DamagedPodState)
			if operand != nil {
				m.Write("app/.terraform/terraform.tfstate", `{"backend": {"type": "s3"}}`)
			}
			mend := func(command string, flags ...string) harness.Result {
				return m.Tfmend(append(append([]string{"-chdir=app", "mend", command}, operand...), flags...)...)
			}

			mend("undo").WantCode(1).WantMessage("no backup")
			mend("state", "-dry-run").WantCode(0).WantOutput("Would repair " + fixture.DamagedPod + " (null-identity)")
			fixture.WantEqual(t, "the state after a dry run", m.Read(file), fixture.DamagedPodState)
			fixture.WantEqual(t, "backups after a dry run", m.Backups(), nil)

			edits := mend("state", "-json").WantCode(0).WantMessage(fixture.DamagedPod).WantHidden("state-secret").Stdout
			fixture.WantEqual(t, "the edits", edits, `{"rule": "null-identity", "address": "kubernetes_pod.web[\"<a & b>\"]"}`+"\n")
			mended := withSerial(strings.Replace(fixture.DamagedPodState, fixture.PodIdentity, "", 1), "8")
			fixture.WantEqual(t, "the mended state", m.Read(file), mended)
			mend("state").WantCode(0).WantMessage("nothing to repair")
			fixture.WantEqual(t, "a clean state", m.Read(file), mended)

			m.Write(file, strings.Replace(mended, `"id": "web"`, `"id": "newer"`, 1))
			mend("undo").WantCode(1).WantMessage("has changed")
			m.Write(file, mended)
			mend("undo").WantCode(0).WantMessage("restored")
			fixture.WantEqual(t, "the restored state", m.Read(file), withSerial(fixture.DamagedPodState, "9"))
			fixture.WantEqual(t, "requests to the mirror", m.Site.Requests(), 0)
		})
	}
}

func TestMendStateRefusesBadInput(t *testing.T) {
	t.Parallel()
	m := fixture.NewBareMachine(t)
	for cause, content := range map[string]string{
		"is empty":        "",
		"not valid JSON":  fixture.DamagedPodState[:200],
		"byte-order mark": "\ufeff" + fixture.DamagedPodState,
		"version 3":       `{"version": 3}`,
		"is encrypted":    `{"encrypted_data": "x"}`,
	} {
		m.Write("bad", content)
		m.Tfmend("mend", "state", "bad").WantCode(1).WantMessage(m.Path("bad"), cause)
		fixture.WantEqual(t, "the file", m.Read("bad"), content)
	}
	m.Tfmend("mend", "state", "absent").WantCode(1).WantMessage("absent", "no such file")
	m.Tfmend("mend", "state", ".").WantCode(1).WantMessage("not a regular file")
	m.Tfmend("mend", "state").WantCode(1).WantMessage("there is no state", "terraform init")

	m.Write("terraform.tfstate", fixture.DamagedPodState)
	m.Tfmend("mend", "state", "").WantCode(1).WantMessage("unexpected argument")
	m.Setenv("TFMEND_SKIP", "null-identity")
	m.Tfmend("mend", "state").WantCode(0).WantMessage("null-identity, which is turned off")
	m.Write(".terraform/terraform.tfstate", `{"backend": {"type": "cloud"}}`)
	m.Tfmend("mend", "state").WantCode(1).WantMessage("cloud backend", "mend state FILE")
	fixture.WantEqual(t, "the state", m.Read("terraform.tfstate"), fixture.DamagedPodState)
	fixture.WantEqual(t, "backups", m.Backups(), nil)
}

func TestMendStateWaitsForTheLock(t *testing.T) {
	t.Parallel()
	m := fixture.NewBareMachine(t)
	m.Write("terraform.tfstate", fixture.DamagedPodState)
	holder := lockFile(t, m.Path("terraform.tfstate"))
	m.Tfmend("mend", "state").WantCode(1).WantMessage("another run holds the state lock")

	waiting := m.Start(m.TfmendCommand("mend", "state", "-lock-timeout=10m"))
	// The backup is made just before the lock is asked for.
	m.Run(m.Command("/bin/sh", "-c", `until [ -e "$0"/*/*.tfstate ]; do /bin/sleep 0.05; done`, m.BackupDir)).WantCode(0)
	holder.Close()
	waiting.Wait().WantCode(0).WantMessage(fixture.DamagedPod)
}

func TestMendStateAndUndoInRemoteBackend(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	backend := p.RemoteState()
	p.Init()
	p.Write("damaged", fixture.DamagedPodState)
	p.Terraform("state", "push", "-force", "damaged").WantCode(0)
	p.Setenv("TF_CLI_ARGS", "-input=false")
	damaged := func() bool {
		state := p.State()
		fixture.WantEqual(t, "objects", len(state.Instances), 1)
		return state.Instances[state.Addresses()[0]].NullIdentity()
	}

	p.Tfmend("mend", "doctor").WantCode(1).WantOutput("kubernetes backend", "damaged: "+fixture.DamagedPod).WantHidden("state-secret")
	p.Tfmend("mend", "state", "-lock-timeout=1m").WantCode(0).WantMessage(fixture.DamagedPod)
	fixture.WantEqual(t, "damage after mending", damaged(), false)
	p.Tfmend("mend", "undo").WantCode(0).WantMessage("restored")
	fixture.WantEqual(t, "damage after undoing", damaged(), true)

	backend.RenewManually()
	backend.Expire()
	p.Tfmend("mend", "state").WantCode(1).WantMessage("cannot read", "Unauthorized")
	p.Tfmend("mend", "doctor").WantCode(1).WantOutput("cannot read the state", "expired")
}

func TestMendStateMakesAnOwedRollBack(t *testing.T) {
	t.Parallel()
	p := harness.New(t, stack.Terraform)
	k := p.Cluster()
	p.Connect(k, stack.Helm)
	p.Write("main.tf", harness.HelmRelease)
	p.Terraform("apply", "-auto-approve").WantCode(0)
	p.Terraform("plan", "-out=saved", "-var=value=new").WantCode(0)
	k.Expire()
	// Without the lock tfmend writes no state, and so leaves the roll-back owed.
	p.Tfmend("apply", "-lock=false", "saved").WantCode(1).WantMessage("terraform mend state")
	fixture.WantEqual(t, "the plan before mending", p.Pending("-var=value=new"), nil)

	p.Tfmend("mend", "state").WantCode(0).WantMessage("helm_release.app", "failed-update")
	fixture.WantEqual(t, "the plan after mending", p.Pending("-var=value=new"), fixture.Changes{"helm_release.app": "update"})
	for _, file := range p.Backups() {
		if strings.HasSuffix(file, ".journal") {
			t.Errorf("%s outlived its roll-back", file)
		}
	}
}
