package installer

import (
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
)

// hashicorpKey is the public key that signs HashiCorp's releases. Its fingerprint is
// C874 011F 0AB4 0511 0D02 1055 3436 5D94 72D7 468F.
//
//go:embed hashicorp.asc
var hashicorpKey string

const keyHeader = "-----BEGIN PGP PUBLIC KEY BLOCK-----"

// trustedKeys returns the keys in the file that TFMEND_MIRROR_KEY names, or else HashiCorp's.
//
// People add a new key, or a key whose life was extended, by appending it to the file. openpgp would
// read only the first block, and judge a signature by the first copy of its key. So each block is
// read by itself, and one copy of each key is kept.
func trustedKeys(keyFile string) (openpgp.EntityList, error) {
	if keyFile == "" {
		return openpgp.ReadArmoredKeyRing(strings.NewReader(hashicorpKey))
	}
	text, err := readText(keyFile)
	if err != nil {
		return nil, fmt.Errorf("TFMEND_MIRROR_KEY: %w", err)
	}
	keys := map[string]*openpgp.Entity{}
	for _, block := range strings.Split(text, keyHeader)[1:] {
		ring, err := openpgp.ReadArmoredKeyRing(strings.NewReader(keyHeader + block))
		if err != nil {
			return nil, fmt.Errorf("TFMEND_MIRROR_KEY: %q has a damaged key: %w", keyFile, err)
		}
		for _, key := range ring {
			id := string(key.PrimaryKey.Fingerprint)
			if keys[id] == nil || supersedes(key, keys[id]) {
				keys[id] = key
			}
		}
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf(
			"TFMEND_MIRROR_KEY: %q is not an armored PGP public key, such as `gpg --export --armor` writes", keyFile)
	}
	return slices.Collect(maps.Values(keys)), nil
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
