package state

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"

	"tfmend/internal/tfstate"
)

// Snapshot is a state as it was read. Its State is nil if there is none yet.
type Snapshot struct {
	*tfstate.State
	// stored is what a backup must hold: for an encrypted file, the ciphertext.
	stored    []byte
	encrypted bool
}

const fingerprintSize = 12

// Fingerprint is a short name for some content.
func Fingerprint(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:fingerprintSize])
}

// Parse reads a state without copying it, so data must never be changed afterwards.
func Parse(data []byte) (*tfstate.State, error) {
	return tfstate.ParseText(unsafe.String(unsafe.SliceData(data), len(data)))
}

// digest identifies a state's content, whatever its serial and layout: a push
// stores another serial than it was given, and encodes the state anew. Backups
// are named for it, so it must stay the hash of exactly this text:
// {"Lineage":…,"Outputs":…,"Resources":…}, as encoding/json writes it.
func digest(data []byte) string {
	text, sum := unsafe.String(unsafe.SliceData(data), len(data)), sha256.New()
	// Resources are decoded one at a time, which keeps a large state's memory small.
	write := func(before string, value gjson.Result) {
		var decoded any
		d := json.NewDecoder(strings.NewReader(value.Raw))
		d.UseNumber()
		_ = d.Decode(&decoded) // callers have parsed it, and an absent value is null
		canonical, _ := json.Marshal(decoded)
		sum.Write([]byte(before))
		sum.Write(canonical)
	}
	var writeList func(before string, list gjson.Result)
	writeList = func(before string, list gjson.Result) {
		if !list.IsArray() {
			write(before, list)
			return
		}
		sum.Write([]byte(before + "["))
		comma := ""
		list.ForEach(func(_, item gjson.Result) bool {
			if instances := item.Get("instances"); instances.IsArray() {
				fields, opening := item.Map(), comma+"{"
				for _, name := range slices.Sorted(maps.Keys(fields)) {
					key, _ := json.Marshal(name)
					writeList(opening+string(key)+":", fields[name])
					opening = ","
				}
				sum.Write([]byte("}"))
			} else {
				write(comma, item)
			}
			comma = ","
			return true
		})
		sum.Write([]byte("]"))
	}
	write(`{"Lineage":`, gjson.Get(text, "lineage"))
	write(`,"Outputs":`, gjson.Get(text, "outputs"))
	writeList(`,"Resources":`, gjson.Get(text, "resources"))
	sum.Write([]byte("}"))
	return hex.EncodeToString(sum.Sum(nil)[:fingerprintSize])
}

// SameContent reports whether two states have the same lineage, resources and outputs.
func SameContent(a, b *tfstate.State) bool { return digest(a.Bytes()) == digest(b.Bytes()) }

// Outputs returns the JSON of a state's outputs, by name. s may be nil.
func Outputs(s *tfstate.State) map[string]gjson.Result {
	if s == nil {
		return nil
	}
	return gjson.GetBytes(s.Bytes(), "outputs").Map()
}
