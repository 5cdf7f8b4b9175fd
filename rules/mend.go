package rules

import (
	"fmt"
	"slices"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// Edit is one change that a rule made to a [State].
type Edit struct {
	Rule    string `json:"rule"`
	Address string `json:"address"`
}

// DropNullIdentities removes each identity whose values are all null, and the
// identity of each instance named in reported, for which a provider has said
// that only null fields differ. The provider stores a whole one at its next
// read. identity_schema_version stays, as Terraform always writes it.
func (s *State) DropNullIdentities(reported ...string) []Edit {
	var edits []Edit
	for _, o := range s.Objects() {
		nulls, fields := 0, 0
		if identity := o.get("identity"); identity.IsObject() {
			identity.ForEach(func(_, value gjson.Result) bool {
				fields++
				if value.Type == gjson.Null {
					nulls++
				}
				return true
			})
		}
		if nulls > 0 && (nulls == fields || o.deposed == "" && slices.Contains(reported, o.address)) {
			o.set("identity", "")
			edits = append(edits, Edit{NullIdentity, o.address})
		}
	}
	return edits
}

// Untaint accepts a service account that the attempt behind p created and
// left tainted only because no default secret appeared. Its create then counts
// as finished.
func (s *State) Untaint(address string, p *Progress) (Edit, error) {
	o := s.Find(address)
	if !p.steps[address].Creating || !o.Tainted() {
		return Edit{}, fmt.Errorf("%s is not an account that this run created", address)
	}
	o.set("status", "")
	p.Finish(address, Create)
	return Edit{DefaultSecret, address}, nil
}

// CopyOutputs returns the state with the named root outputs as from has them,
// and the names of those that differed.
func (s *State) CopyOutputs(from *State, names []string) (data []byte, changed []string) {
	data = s.Bytes()
	for _, name := range names {
		path := "outputs." + gjson.Escape(name)
		want := gjson.Get(from.text, path).Raw
		if sameJSON(gjson.Get(s.text, path).Raw, want) {
			continue
		}
		if want == "" {
			data, _ = sjson.DeleteBytes(data, path)
		} else {
			data, _ = sjson.SetRawBytes(data, path, []byte(want))
		}
		changed = append(changed, name)
	}
	return data, changed
}
