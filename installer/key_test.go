//go:build unix

package installer

import (
	"strings"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
)

func TestKeyFileWithSeveralKeys(t *testing.T) {
	m := newSandbox(t)
	daysAgo := func(days int) *packet.Config {
		return &packet.Config{
			Algorithm: packet.PubKeyAlgoEdDSA, KeyLifetimeSecs: 24 * 60 * 60,
			Time: func() time.Time { return time.Now().AddDate(0, 0, -days) },
		}
	}
	export := func(key *openpgp.Entity) string {
		text, err := armored([]*openpgp.Entity{key})
		m.must(err)
		return text + "\n"
	}
	stranger, err := openpgp.NewEntity("stranger", "", "", daysAgo(0))
	m.must(err)
	signer, err := openpgp.NewEntity("mirror", "", "", daysAgo(10))
	m.must(err)
	expired := export(signer)

	identity := signer.PrimaryIdentity()
	identity.SelfSignature.KeyLifetimeSecs, identity.SelfSignature.CreationTime = nil, daysAgo(5).Now()
	m.must(identity.SelfSignature.SignUserId(identity.UserId.Id, signer.PrimaryKey, signer.PrivateKey, nil))
	extended := export(signer)
	m.site.Signer = signer
	m.site.AddFakes("1.5.7")

	m.must(signer.RevokeKey(packet.KeyCompromised, "", daysAgo(1)))
	revoked := export(signer)

	for name, c := range map[string]struct{ file, refusal string }{
		"expired":                {expired, "key expired"},
		"expired, then extended": {expired + extended, ""},
		"extended, then expired": {extended + expired, ""},
		"after another key":      {export(stranger) + "# ours\n" + extended, ""},
		"saved on Windows":       {"\ufeff" + strings.ReplaceAll(expired+extended, "\n", "\r\n"), ""},
		"extended, then revoked": {extended + revoked, "revoked"},
		"revoked, then extended": {revoked + extended, "revoked"},
		"cut short":              {extended + expired[:200], "damaged key"},
	} {
		m.write("keys.asc", c.file)
		m.cfg.Home, m.cfg.MirrorKey = name, "keys.asc"
		_, err := m.installer().Install(t.Context(), ".", "1.5.7")
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%s: got %v, want the refusal %q", name, err, c.refusal)
		}
	}
}
