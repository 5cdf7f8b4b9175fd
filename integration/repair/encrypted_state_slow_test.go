//go:build unix && faults

package repair

import (
	"strconv"
	"testing"

	"tfmend/integration/internal/fixture"
)

func TestEncryptedLocalState(t *testing.T) {
	e := newEncryptedProject(t)
	e.Setenv("TF_ENCRYPTION", encryption(strconv.Quote(passphrase), "state", "plan"))
	e.Deploy()
	e.Terraform("state", "pull").WantOutput(clearText)

	e.k.ExpireAt(fixture.HelmUpgrade)
	e.Mend("apply", "-auto-approve", "-var=value=new").WantCode(0).WantApplies(2).WantMessage("restored its state")
	fixture.WantEqual(t, "the value in the cluster", e.k.HelmValue(), "new")
	fixture.WantEqual(t, "the next plan", e.Pending("-var=value=new"), nil)
	fixture.WantEqual(t, "encrypted backups", len(fixture.FilesHolding(t, `"encrypted_data"`, e.BackupDir)), 1)

	// What an encrypted plan approved cannot be read, so it is not resumed.
	e.SavePlan("-var=value=saved")
	e.k.Expire()
	e.Mend("apply", "saved").WantCode(1).WantApplies(1).WantMessage("helm_release.app", "encrypted")
	fixture.WantEqual(t, "the value after an encrypted plan", e.k.HelmValue(), "new")
	fixture.WantEqual(t, "the plan after it", e.Pending("-var=value=saved"), fixture.Changes{"helm_release.app": "update"})
}
