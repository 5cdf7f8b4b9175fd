package tfstate

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// stateText is a state with one resource for each pair of an address and its instances' JSON.
func stateText(serial int, pairs ...string) string {
	var resources []string
	for i := 0; i < len(pairs); i += 2 {
		typ, name, _ := strings.Cut(pairs[i], ".")
		resources = append(resources, fmt.Sprintf(`{"mode": "managed", "type": %q, "name": %q, "instances": [%s]}`, typ, name, pairs[i+1]))
	}
	return fmt.Sprintf(`{"version": 4, "serial": %d, "lineage": "l", "outputs": {}, "resources": [%s]}`, serial, strings.Join(resources, ",\n"))
}

func parsed(t testing.TB, text string) *State {
	t.Helper()
	s, err := Parse([]byte(text))
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return s
}

func TestBadStatesAreNamed(t *testing.T) {
	good := stateText(1, "t.n", `{}`)
	for text, want := range map[string]string{
		good[:len(good)-1]:                      "cut short",
		"\ufeff" + good:                         "byte-order mark",
		"[]":                                    "not valid JSON",
		`{"name": "x"}`:                         "not a Terraform state",
		`{"version": 3, "serial": 1}`:           "format version 3",
		`{"serial": 1, "encrypted_data": "AA"}`: "encrypted",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestScanFindsAnIdentityAcrossAChunkEdge(t *testing.T) {
	for _, identity := range []string{`{"a": null, "b": null}`, `{"a": null, "b": "x"}`} {
		for _, edge := range []int{scanChunk, scanChunk + scanOverlap} {
			for shift := range 200 {
				text := stateText(1, "t.n", `{"pad": "`+strings.Repeat("y", edge-shift)+`", "identity": `+identity+`, "more": "`+strings.Repeat("y", 2*scanOverlap)+`"}`)
				if suspect, err := Scan(strings.NewReader(text)); err != nil || suspect == strings.Contains(identity, "x") {
					t.Fatalf("%s at %d: got %v, %v", identity, edge-shift, suspect, err)
				}
			}
		}
	}
	if _, err := Scan(strings.NewReader(" \n")); !errors.Is(err, io.EOF) {
		t.Errorf("an empty file gives %v", err)
	}
}

func TestInstancesIncludeDataSources(t *testing.T) {
	s, err := Parse([]byte(`{"version": 4, "serial": 1, "resources": [
{"module": "module.m[0]", "mode": "data", "type": "a", "name": "b", "provider": "p", "instances": [{"attributes": {}}]},
{"mode": "managed", "type": "c", "name": "d", "provider": "q", "instances": [{"index_key": "${k}", "dependencies": ["e.f"]}]}]}`))
	if err != nil {
		t.Fatal(err)
	}
	want := []Instance{
		{Address: "module.m[0].data.a.b", Provider: "p", Attributes: "{}"},
		{Address: `c.d["$${k}"]`, Provider: "q", Dependencies: []string{"e.f"}},
	}
	if diff := cmp.Diff(want, s.Instances()); diff != "" {
		t.Error(diff)
	}
}
