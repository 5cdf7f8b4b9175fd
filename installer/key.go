package installer

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
)

const keyHeader = "-----BEGIN PGP PUBLIC KEY BLOCK-----"

// trustedKeys returns the armored keys in the file that TFMEND_MIRROR_KEY names,
// or "" for the one built into hc-install.
//
// People add a new key, or a key whose life was extended, by appending it to the file. hc-install would
// read only the first block, and judge a signature by the first copy of its key. So it is handed one
// block, with one copy of each key.
func trustedKeys(keyFile string) (string, error) {
	if keyFile == "" {
		return "", nil
	}
	text, err := readText(keyFile)
	if err != nil {
		return "", fmt.Errorf("TFMEND_MIRROR_KEY: %w", err)
	}
	keys := map[string]*openpgp.Entity{}
	for _, block := range strings.Split(text, keyHeader)[1:] {
		ring, err := openpgp.ReadArmoredKeyRing(strings.NewReader(keyHeader + block))
		if err != nil {
			return "", fmt.Errorf("TFMEND_MIRROR_KEY: %q has a damaged key: %w", keyFile, err)
		}
		for _, key := range ring {
			id := string(key.PrimaryKey.Fingerprint)
			if keys[id] == nil || supersedes(key, keys[id]) {
				keys[id] = key
			}
		}
	}
	if len(keys) == 0 {
		return "", fmt.Errorf(
			"TFMEND_MIRROR_KEY: %q is not an armored PGP public key, such as `gpg --export --armor` writes", keyFile)
	}
	return armored(slices.Collect(maps.Values(keys)))
}

// supersedes compares two copies of a key. One that revokes more wins, and otherwise the one signed last.
func supersedes(a, b *openpgp.Entity) bool {
	aRevokes, aSigned := history(a)
	bRevokes, bSigned := history(b)
	return aRevokes > bRevokes || aRevokes == bRevokes && aSigned.After(bSigned)
}

func history(key *openpgp.Entity) (revocations int, lastSigned time.Time) {
	revocations = len(key.Revocations)
	signed := []time.Time{key.PrimaryKey.CreationTime}
	if signature, identity := key.PrimarySelfSignature(); signature != nil {
		signed = append(signed, signature.CreationTime)
		if identity != nil {
			revocations += len(identity.Revocations)
		}
	}
	for _, subkey := range key.Subkeys {
		revocations += len(subkey.Revocations)
		signed = append(signed, subkey.Sig.CreationTime)
	}
	return revocations, slices.MaxFunc(signed, time.Time.Compare)
}

func armored(keys []*openpgp.Entity) (string, error) {
	var text strings.Builder
	block, err := armor.Encode(&text, openpgp.PublicKeyType, nil)
	if err != nil {
		return "", err
	}
	for _, key := range keys {
		if err := key.Serialize(block); err != nil {
			return "", err
		}
	}
	err = block.Close()
	return text.String(), err
}
