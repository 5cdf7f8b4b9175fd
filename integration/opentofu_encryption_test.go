//go:build unix

package integration

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

const passphrase = "correct horse battery staple"

// encryption is OpenTofu's configuration for encrypting each of "state" and "plan".
func encryption(passphrase string, targets ...string) string {
	config := `
key_provider "pbkdf2" "key" {
  passphrase = ` + passphrase + `
  iterations = 200000 # the fewest allowed, with the fastest hash

  hash_function = "sha256"
}
method "aes_gcm" "sealed" { keys = key_provider.pbkdf2.key }
`
	for _, target := range targets {
		config += fmt.Sprintf("%s { method = method.aes_gcm.sealed }\n", target)
	}
	return config
}

// clearText is in every state and journal of a release, and in no configuration.
const clearText = `"status"`

// An encryptedProject fails its test if state is ever on disk in the clear.
type encryptedProject struct {
	scenario
	k *harness.Cluster
}

func newEncryptedProject(t *testing.T) encryptedProject {
	t.Parallel()
	s := scenario{harness.New(t, stack.OpenTofu), variant{terraform: stack.OpenTofu}, t}
	e := encryptedProject{s, s.Cluster()}
	e.Connect(e.k, stack.Helm)
	e.QualifySources()
	e.Write("main.tf", harness.HelmRelease)
	// A journal would be there during an upgrade, and gone afterwards.
	e.k.Before(helmUpgrade, e.wantNothingInTheClear)
	t.Cleanup(e.wantNothingInTheClear)
	return e
}

func (e encryptedProject) wantNothingInTheClear() {
	wantEqual(e.t, "files with state in the clear", filesHolding(e.t, clearText, e.Dir, e.BackupDir, e.Home, e.Getenv("TMPDIR")), nil)
}

func TestEncryptedLocalState(t *testing.T) {
	e := newEncryptedProject(t)
	e.Setenv("TF_ENCRYPTION", encryption(strconv.Quote(passphrase), "state", "plan"))
	e.deploy()
	e.Terraform("state", "pull").WantOutput(clearText)

	e.k.ExpireAt(helmUpgrade)
	e.mend("apply", "-auto-approve", "-var=value=new").WantCode(0).WantApplies(2).WantMessage("restored its state")
	wantEqual(t, "the value in the cluster", e.k.HelmValue(), "new")
	wantEqual(t, "the next plan", e.Pending("-var=value=new"), nil)
	wantEqual(t, "encrypted backups", len(filesHolding(t, `"encrypted_data"`, e.BackupDir)), 1)

	// What an encrypted plan approved cannot be read, so it is not resumed.
	e.savePlan("-var=value=saved")
	e.k.Expire()
	e.mend("apply", "saved").WantCode(1).WantApplies(1).WantMessage("helm_release.app", "encrypted")
	wantEqual(t, "the value after an encrypted plan", e.k.HelmValue(), "new")
	wantEqual(t, "the plan after it", e.Pending("-var=value=saved"), changes{"helm_release.app": "update"})
}

func TestEncryptedRemoteState(t *testing.T) {
	e := newEncryptedProject(t)
	e.Write("encryption.tf", "variable \"key\" {}\nterraform {\nencryption {"+encryption("var.key", "state")+"}\n}\n")
	e.Write("key.tfvars", "key = "+strconv.Quote(passphrase))
	const key = "-var-file=key.tfvars"
	backend := e.HTTPState()
	e.Init(key)
	e.deploy(key)

	e.savePlan(key, "-var=value=new")
	e.k.Expire()
	e.mend("apply", key, "saved").WantCode(0).WantApplies(2).WantMessage("restored its state").WantHidden(passphrase)
	wantEqual(t, "the value in the cluster", e.k.HelmValue(), "new")
	wantEqual(t, "the next plan", e.Pending(key, "-var=value=new"), nil)
	wantEqual(t, "encrypted backups", len(filesHolding(t, `"encrypted_data"`, e.BackupDir)), 1)

	for _, version := range backend.Versions() {
		if !strings.Contains(version, `"encrypted_data"`) || strings.Contains(version, clearText) {
			t.Errorf("the backend was sent %s", version)
		}
	}
}
