package tfstate_test

import (
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"

	"tfmend/internal/statetest"
	"tfmend/internal/tfstate"
)

func TestEditsReadBackAsTheyWereMade(t *testing.T) {
	object := func(address string, key, value int) *tfstate.Object {
		text := statetest.Text(1, address, fmt.Sprintf(`{"index_key": %d, "attributes": {"v": %d}}`, key, value))
		return statetest.Parse(t, text).Objects()[0]
	}
	describe := func(s *tfstate.State) map[string]string {
		objects := map[string]string{}
		for _, o := range s.Objects() {
			objects[o.Address()] += fmt.Sprint(o.Attribute("v").Raw, o.Tainted())
		}
		return objects
	}
	r := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		original := []*tfstate.State{tfstate.Empty(), statetest.Parse(t, statetest.Text(1, "t.a", `{"index_key": 0, "attributes": {"v": 0}}`, "t.b", ""))}[r.IntN(2)]
		before := string(original.Bytes())
		s, want := original.Clone(), describe(original)
		for value := range r.IntN(12) {
			o := object("t."+string(rune('a'+r.IntN(3))), r.IntN(2), value)
			switch held := s.Find(o.Address()); {
			case held == nil || r.IntN(4) == 0:
				s.Put(o)
				want[o.Address()] = fmt.Sprint(fmt.Sprint(value), false)
			case r.IntN(2) == 0:
				s.Remove(held)
				delete(want, o.Address())
			default:
				held.TakeValues(o)
				held.SetTainted(true)
				want[o.Address()] = fmt.Sprint(fmt.Sprint(value), true)
			}
		}
		if got := describe(statetest.Parse(t, string(s.Bytes()))); !maps.Equal(got, want) || string(original.Bytes()) != before {
			t.Fatalf("got %v, want %v, and the original untouched:\n%s", got, want, s.Bytes())
		}
	}
}

func TestOnlyTheSerialChangesInAnUneditedState(t *testing.T) {
	for _, text := range []string{
		` { "version": 4, "serial": 9 }`,
		`{"version": 4, "resources": [ ], "serial": 9}` + "\r\n",
		`{"version": 4, "serial": 9, "resources": [ 1 , null, {"instances": null} , {"instances": [ ]} ]}`,
		statetest.Text(9, "t.a", ` {"index_key": 0} , null ,"x", 12 , [], {"index_key": 1} `, "t.b", "{}"),
	} {
		s := statetest.Parse(t, text)
		s.Serial++
		if got, want := string(s.Bytes()), strings.Replace(text, "9", "10", 1); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestLargeOutputsAreNotCopied(t *testing.T) {
	text := `{"version": 4, "serial": 1, "outputs": {"o": "` + strings.Repeat("x", 8<<20) + `"}, "resources": []}`
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	s, err := tfstate.ParseText(text)
	if err != nil {
		t.Fatal(err)
	}
	s.Serial++
	n, err := s.WriteTo(io.Discard)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; err != nil || int(n) != len(text) || allocated > 1<<20 {
		t.Errorf("wrote %d bytes and allocated %d: %v", n, allocated, err)
	}
}
