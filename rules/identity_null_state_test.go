package rules

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"tfmend/internal/statetest"
	"tfmend/internal/tfstate"
)

func compact(t testing.TB, data []byte) string {
	t.Helper()
	var out bytes.Buffer
	if err := json.Compact(&out, data); err != nil {
		t.Fatalf("%v\n%s", err, data)
	}
	return out.String()
}

// randomState returns a state, the same without its null identities, and their number.
func randomState(r *rand.Rand) (damaged, repaired string, nulls int) {
	pick := func(options ...string) string { return options[r.IntN(len(options))] }
	var with, without []string
	for i := range r.IntN(6) {
		var a, b []string
		for key := range r.IntN(4) {
			members := []string{
				`"identity_schema_version": 1`,
				`"index_key": ` + pick(fmt.Sprint(key), fmt.Sprintf(`"k.%d \"]"`, key)),
				`"attributes": {"v": ` + pick(`123456789012345678901234567890`, `1.10e-400`, `"<é \u2028 \ud83d\ude00"`,
					`{"identity": {"name": null}}`, `"\"identity\": {\"a\": null}"`) + `}`,
				pick(`"status": "tainted"`, `"deposed": "00000001"`, `"field_of_the_future": [{}]`),
			}
			identity := pick(`{"a": null}`, `{"a":null,"b":null}`, "{\r\n\t\"a\" : null\r\n}", `{"a": "x", "b": null}`, `{"a": "null"}`, `{}`, `null`)
			at := r.IntN(len(members) + 1)
			all := append(append(append([]string{}, members[:at]...), `"identity": `+identity), members[at:]...)
			a = append(a, "{"+strings.Join(all, pick(",", ",\n  "))+"}")
			if strings.Contains(identity, `"a"`) && !strings.Contains(identity, `: "`) {
				all, nulls = members, nulls+1
			}
			b = append(b, "{"+strings.Join(all, ",")+"}")
		}
		address := fmt.Sprint("t.n", i)
		with, without = append(with, address, strings.Join(a, ",")), append(without, address, strings.Join(b, ","))
	}
	return statetest.Text(1, with...), statetest.Text(1, without...), nulls
}

func TestRepairChangesOnlyNullIdentitiesAndIsIdempotent(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 500 {
		damaged, want, nulls := randomState(r)
		s := statetest.Parse(t, damaged)
		edits := DropNullIdentities(s)
		if diff := cmp.Diff(compact(t, []byte(want)), compact(t, s.Bytes())); diff != "" || len(edits) != nulls {
			t.Fatalf("%d edits, want %d\n%s", len(edits), nulls, diff)
		}
		again := statetest.Parse(t, string(s.Bytes()))
		if len(DropNullIdentities(again)) > 0 || !bytes.Equal(again.Bytes(), s.Bytes()) {
			t.Fatalf("a second repair changed\n%s", s.Bytes())
		}
		if suspect, err := tfstate.Scan(strings.NewReader(damaged)); err != nil || nulls > 0 && !suspect {
			t.Fatalf("the scan missed it (%v)\n%s", err, damaged)
		}
	}
}

func TestAddressesAreTerraforms(t *testing.T) {
	s := statetest.Parse(t, statetest.Text(1, "t.n", `{"index_key": 3, "identity": {"a": null}}, {"index_key": "a\"\n${x} é\u0001", "identity": {"a": null}}`))
	want := []Edit{{NullIdentity, "t.n[3]"}, {NullIdentity, `t.n["a\"\n$${x} é\u0001"]`}}
	if diff := cmp.Diff(want, DropNullIdentities(s)); diff != "" {
		t.Error(diff)
	}
}

func TestPartlyNullIdentityGoesOnlyWhenReported(t *testing.T) {
	s := statetest.Parse(t, statetest.Text(1, "t.part", `{"identity": {"a": "x", "b": null}}`, "t.whole", `{"identity": {"a": "x"}}`))
	if diff := cmp.Diff([]Edit{{NullIdentity, "t.part"}}, DropNullIdentities(s, "t.part", "t.whole")); diff != "" {
		t.Error(diff)
	}
}

func FuzzStateScan(f *testing.F) {
	r := rand.New(rand.NewPCG(2, 2))
	for range 20 {
		damaged, _, _ := randomState(r)
		f.Add([]byte(damaged))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		suspect, scanErr := tfstate.Scan(bytes.NewReader(data))
		s, err := tfstate.Parse(data)
		if err != nil || s == nil {
			return
		}
		if !bytes.Equal(s.Bytes(), data) {
			t.Fatal("reading changed the state")
		}
		// Terraform writes no escape in a key, which the scan relies on.
		if len(DropNullIdentities(s)) > 0 && !suspect && scanErr == nil && !bytes.Contains(data, []byte(`\u00`)) {
			t.Fatal("the scan missed a null identity")
		}
		statetest.Parse(t, string(s.Bytes()))
	})
}
