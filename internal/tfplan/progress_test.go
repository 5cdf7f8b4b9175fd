package tfplan

import (
	"testing"

	"tfmend/internal/statetest"
)

func TestCheckCurrent(t *testing.T) {
	const one, two = `{"attributes": {"id": "1"}}`, `{"attributes": {"id": "2"}}`
	progress := &Progress{}
	progress.Finish("t.ours", Create)
	for name, c := range map[string]struct {
		now               string
		accepted, current bool
	}{
		"untouched":              {statetest.Text(5, "t.a", one), false, true},
		"written before the run": {statetest.Text(6, "t.a", one), false, false},
		"written by the run":     {statetest.Text(6, "t.a", one, "t.ours", one), true, true},
		"replaced by another":    {statetest.Text(7, "t.a", two, "t.ours", one), true, false},
		"added to by another":    {statetest.Text(7, "t.a", one, "t.theirs", one), true, false},
		"removed by another":     {statetest.Text(7, "t.ours", one), true, false},
		"older":                  {statetest.Text(4, "t.a", one), true, false},
		"another lineage":        {`{"version": 4, "serial": 5, "lineage": "other"}`, true, false},
	} {
		before := statetest.Parse(t, statetest.Text(5, "t.a", one))
		if err := progress.CheckCurrent(nil, before, statetest.Parse(t, c.now), c.accepted); (err == nil) != c.current {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
