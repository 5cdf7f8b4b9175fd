// Package statetest builds small states for the tests of packages that read a state's JSON.
package statetest

import (
	"fmt"
	"strings"
	"testing"

	"tfmend/internal/tfstate"
)

// Text is a state with one resource for each pair of an address and its instances' JSON.
func Text(serial int, pairs ...string) string {
	var resources []string
	for i := 0; i < len(pairs); i += 2 {
		typ, name, _ := strings.Cut(pairs[i], ".")
		resources = append(resources,
			fmt.Sprintf(`{"mode": "managed", "type": %q, "name": %q, "instances": [%s]}`, typ, name, pairs[i+1]))
	}
	return fmt.Sprintf(`{"version": 4, "serial": %d, "lineage": "l", "outputs": {}, "resources": [%s]}`,
		serial, strings.Join(resources, ",\n"))
}

// Parse reads a state, and fails the test if it cannot.
func Parse(t testing.TB, text string) *tfstate.State {
	t.Helper()
	s, err := tfstate.ParseText(text)
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return s
}
