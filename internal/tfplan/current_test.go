package tfplan

import (
	"fmt"
	"strings"
	"testing"

	"tfmend/internal/tfstate"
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

func parsed(t testing.TB, text string) *tfstate.State {
	t.Helper()
	s, err := tfstate.Parse([]byte(text))
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return s
}

func TestCheckCurrent(t *testing.T) {
	const one, two = `{"attributes": {"id": "1"}}`, `{"attributes": {"id": "2"}}`
	progress := &Progress{}
	progress.Finish("t.ours", Create)
	for name, c := range map[string]struct {
		now               string
		accepted, current bool
	}{
		"untouched":              {stateText(5, "t.a", one), false, true},
		"written before the run": {stateText(6, "t.a", one), false, false},
		"written by the run":     {stateText(6, "t.a", one, "t.ours", one), true, true},
		"replaced by another":    {stateText(7, "t.a", two, "t.ours", one), true, false},
		"added to by another":    {stateText(7, "t.a", one, "t.theirs", one), true, false},
		"removed by another":     {stateText(7, "t.ours", one), true, false},
		"older":                  {stateText(4, "t.a", one), true, false},
		"another lineage":        {`{"version": 4, "serial": 5, "lineage": "other"}`, true, false},
	} {
		before := parsed(t, stateText(5, "t.a", one))
		if err := progress.CheckCurrent(nil, before, parsed(t, c.now), c.accepted); (err == nil) != c.current {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
