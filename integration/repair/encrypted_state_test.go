//go:build unix

package repair

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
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
	fixture.Scenario
	k *harness.Cluster
}

func newEncryptedProject(t *testing.T) encryptedProject {
	t.Parallel()
	s := fixture.Scenario{Project: harness.New(t, stack.OpenTofu), Variant: fixture.Variant{Program: stack.OpenTofu}, T: t}
	e := encryptedProject{s, s.Cluster()}
	e.Connect(e.k, stack.Helm)
	e.QualifySources()
	e.Write("main.tf", harness.HelmRelease)
	// A journal would be there during an upgrade, and gone afterwards.
	e.k.Before(fixture.HelmUpgrade, e.wantNothingInTheClear)
	t.Cleanup(e.wantNothingInTheClear)
	return e
}

func (e encryptedProject) wantNothingInTheClear() {
	fixture.WantEqual(e.T, "files with state in the clear", fixture.FilesHolding(e.T, clearText, e.Dir, e.BackupDir, e.Home, e.Getenv("TMPDIR")), nil)
}

func TestEncryptedRemoteState(t *testing.T) {
	e := newEncryptedProject(t)
	e.Write("encryption.tf", "variable \"key\" {}\nterraform {\nencryption {"+encryption("var.key", "state")+"}\n}\n")
	e.Write("key.tfvars", "key = "+strconv.Quote(passphrase))
	const key = "-var-file=key.tfvars"
	backend := e.HTTPState()
	e.Init(key)
	e.Deploy(key)

	e.SavePlan(key, "-var=value=new")
	e.k.Expire()
	e.Mend("apply", key, "saved").WantCode(0).WantApplies(2).WantMessage("restored its state").WantHidden(passphrase)
	fixture.WantEqual(t, "the value in the cluster", e.k.HelmValue(), "new")
	fixture.WantEqual(t, "the next plan", e.Pending(key, "-var=value=new"), nil)
	fixture.WantEqual(t, "encrypted backups", len(fixture.FilesHolding(t, `"encrypted_data"`, e.BackupDir)), 1)

	for _, version := range backend.Versions() {
		if !strings.Contains(version, `"encrypted_data"`) || strings.Contains(version, clearText) {
			t.Errorf("the backend was sent %s", version)
		}
	}
}
