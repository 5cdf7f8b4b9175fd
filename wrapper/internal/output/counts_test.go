package output

import (
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestClosingLineCountsEarlierRunsHoweverItIsCut(t *testing.T) {
	const before, prompt = "a.b: Apply complete! Resources: 1 added\n\x1b[0m\x1b[1m\x1b[32m", "\x1b[1mEnter a value: "
	const text = before + "Apply complete! Resources: 1 added, 0 changed, 0 destroyed.\n" + prompt
	const want = before + "Apply complete! Resources: 4 imported, 2 added, 2 changed, 3 destroyed.\n" + prompt
	for size := 1; size <= len(text); size++ {
		var got strings.Builder
		to := Counts{1, 2, 3, 4}.addToClosingLine(&got)
		for piece := range slices.Chunk([]byte(text), size) {
			_, _ = to.Write(piece)
		}
		if got.String() != want {
			t.Errorf("in pieces of %d: got %q", size, got.String())
		}
	}
}

func TestClosingEventCountsEarlierRuns(t *testing.T) {
	const event = `{"@message":"1 added","changes":{"add":1,"change":0,"import":1,"remove":0},"type":"change_summary"}` + "\n"
	const want = `{"@message":"2 added","changes":{"add":2,"change":2,"import":5,"remove":3},"type":"change_summary"}` + "\n"
	if got := string(Counts{1, 2, 3, 4}.addToEvent(gjson.Parse(event))); got != want {
		t.Errorf("got %s", got)
	}
}
