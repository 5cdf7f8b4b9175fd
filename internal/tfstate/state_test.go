package tfstate_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"tfmend/internal/statetest"
	"tfmend/internal/tfstate"
)

func TestBadStatesAreNamed(t *testing.T) {
	good := statetest.Text(1, "t.n", `{}`)
	for text, want := range map[string]string{
		good[:len(good)-1]:                      "cut short",
		"\ufeff" + good:                         "byte-order mark",
		"[]":                                    "not valid JSON",
		`{"name": "x"}`:                         "not a Terraform state",
		`{"version": 3, "serial": 1}`:           "format version 3",
		`{"serial": 1, "encrypted_data": "AA"}`: "encrypted",
	} {
		if _, err := tfstate.Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestScanFindsAnIdentityAcrossAChunkEdge(t *testing.T) {
	for _, identity := range []string{`{"a": null, "b": null}`, `{"a": null, "b": "x"}`} {
		for _, edge := range []int{tfstate.ScanChunk, tfstate.ScanChunk + tfstate.ScanOverlap} {
			for shift := range 200 {
				text := statetest.Text(1, "t.n", `{"pad": "`+strings.Repeat("y", edge-shift)+`", "identity": `+identity+`, "more": "`+strings.Repeat("y", 2*tfstate.ScanOverlap)+`"}`)
				if suspect, err := tfstate.Scan(strings.NewReader(text)); err != nil || suspect == strings.Contains(identity, "x") {
					t.Fatalf("%s at %d: got %v, %v", identity, edge-shift, suspect, err)
				}
			}
		}
	}
	if _, err := tfstate.Scan(strings.NewReader(" \n")); err == nil {
		t.Error("an empty file passed")
	}
}

func TestInstancesIncludeDataSources(t *testing.T) {
	s, err := tfstate.Parse([]byte(`{"version": 4, "serial": 1, "resources": [
{"module": "module.m[0]", "mode": "data", "type": "a", "name": "b", "provider": "p", "instances": [{"attributes": {}}]},
{"mode": "managed", "type": "c", "name": "d", "provider": "q", "instances": [{"index_key": "${k}", "dependencies": ["e.f"]}]}]}`))
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, o := range s.Instances() {
		got = append(got, fmt.Sprint(o.Address(), " ", o.Provider(), " ", o.Attribute("").Raw, o.Dependencies()))
	}
	want := []string{"module.m[0].data.a.b p {}[]", `c.d["$${k}"] q [e.f]`}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
