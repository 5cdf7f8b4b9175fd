package planfile

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"tfmend/internal/addr"
	"tfmend/wrapper/internal/plantest"
)

var sample = plantest.Message("create t.a", "update t.b", "replace t.c", "create-first t.d", "delete t.e", "delete t.e 0a", "read data.t.f")

func TestAnUneditedPlanIsWrittenBackAsItWas(t *testing.T) {
	file := plantest.Must(Parse(plantest.File(sample, plantest.State(1))))
	before := plantest.Must(file.Plan())
	again := plantest.Must(file.Rewrite(before, plantest.State(2, "t.a")))
	if !slices.EqualFunc(before.Changes, plantest.Must(again.Plan()).Changes, func(a, b Change) bool { return bytes.Equal(a.raw, b.raw) }) {
		t.Error("an entry changed")
	}
	if s := plantest.Must(again.State()); s.Serial != 2 || s.Find("t.a") == nil || again.Version != "1.13.5" {
		t.Errorf("the state is %s, and the version %q", s.Bytes(), again.Version)
	}
	if got := string(plantest.Must(again.Sources())[""]["main.tf"]); got != "# approved\n" {
		t.Errorf("the configuration is %q", got)
	}
}

func TestWhatCannotBeCarriedOverIsRefused(t *testing.T) {
	entry := func(inner ...[]byte) []byte {
		return append(plantest.Message(), plantest.Field(3, plantest.Field(13, []byte("t.a")), slices.Concat(inner...))...)
	}
	value := plantest.Field(2, plantest.Field(1, []byte{0xc0}))
	for want, message := range map[string][]byte{
		"format 4":              append(plantest.Message(), plantest.Number(1, 4)...),
		"number 27":             append(plantest.Message(), plantest.Field(27)...),
		"t.a has a field, num":  entry(plantest.Field(9, plantest.Number(1, 1), value), plantest.Field(99)),
		"number 98":             entry(plantest.Field(9, plantest.Number(1, 1), value, plantest.Field(98))),
		"of a kind that tfmend": entry(plantest.Field(9, plantest.Number(1, 11), value)),
		"without destroying it": entry(plantest.Field(9, plantest.Number(1, 9), value)),
		"(destroy = false)":     entry(plantest.Field(9, plantest.Number(1, 10), value)),
		"t.a is of a kind":      entry(plantest.Field(9, plantest.Number(1, 3))),
		"no address":            append(plantest.Message(), plantest.Field(3)...),
	} {
		if _, err := plantest.Must(Parse(plantest.File(message, plantest.State(1)))).Plan(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestACutOrOversizedFileIsRefused(t *testing.T) {
	whole := plantest.File(sample, plantest.State(1))
	for size := range len(whole) {
		if _, err := Parse(whole[:size]); err == nil {
			t.Fatalf("the first %d bytes passed for a plan", size)
		}
	}
	var bomb bytes.Buffer
	archive := zip.NewWriter(&bomb)
	plantest.Must(archive.CreateRaw(&zip.FileHeader{Name: planMember, Method: zip.Deflate, UncompressedSize64: MaxSize + 1}))
	plantest.Must(0, archive.Close())
	if _, err := Parse(bomb.Bytes()); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyAStoredVariableIsRenewed(t *testing.T) {
	stored := plantest.Field(variablesField, plantest.Field(1, []byte("token")), plantest.Field(2, plantest.Field(1, []byte("\x92\xc4\x08\"string\"\xa3old"))))
	file := plantest.Must(Parse(plantest.File(append(plantest.Message(), stored...), plantest.State(1))))
	plan := plantest.Must(file.Plan())
	plantest.Must(0, plan.SetVariable("token", json.RawMessage(`"new"`)))
	plantest.Must(0, plan.SetVariable("ephemeral", json.RawMessage(`"secret"`)))
	if got := plantest.Must(plantest.Must(file.Rewrite(plan, plantest.State(1))).Variables()); len(got) != 1 || string(got["token"]) != `"new"` {
		t.Errorf("the variables are %s", got)
	}
}

func TestPlannedGivesOnlyAKnownString(t *testing.T) {
	value := plantest.Field(1, []byte("\x83\xa2id\xd4\x00\x00\xa4name\xa3app\xa1n\x01"))
	entry := plantest.Field(3, plantest.Field(13, []byte("t.a")), plantest.Field(9, plantest.Number(1, 1), plantest.Field(2, value)))
	plan := plantest.Must(plantest.Must(Parse(plantest.File(append(plantest.Message(), entry...), plantest.State(1)))).Plan())
	for attribute, want := range map[string]string{"name": "app", "id": "", "n": "", "other": ""} {
		if got := plan.Find("t.a").Planned(attribute); got != want {
			t.Errorf("%s: got %q, want %q", attribute, got, want)
		}
	}
	if got := plan.Find("t.a").Blanked(Create).Planned("name") + plan.Find("t.b").Planned("name"); got != "" {
		t.Errorf("an unknown or missing object gave %q", got)
	}
}

// FuzzEdit checks that no plan makes an edit panic, and that every edited plan reads back as it was meant.
func FuzzEdit(f *testing.F) {
	f.Add(sample, []byte{0, 1, 2, 3, 4, 5, 6})
	f.Add(append(plantest.Field(variablesField, plantest.Field(1, []byte("v")), plantest.Field(2, plantest.Field(1, []byte("\x92\xc4\x08\"string\"\xa1x")))), sample...), []byte{5, 6})
	f.Fuzz(func(t *testing.T, message, picks []byte) {
		file, err := Parse(plantest.File(message, plantest.State(1)))
		if err != nil {
			return
		}
		_, _ = file.Backend() // it only must not panic
		plan, err := file.Plan()
		if err != nil {
			return
		}
		if _, err := file.Variables(); err == nil {
			plantest.Must(0, plan.SetVariable("v", json.RawMessage(`{"a": [1]}`)))
		}
		plan.ForgetOutputs()
		for i, c := range plan.Changes[:min(len(picks), len(plan.Changes))] {
			if c.Planned("name"); addr.Managed(c.Address) {
				plan.Changes[i] = []Change{
					c.Finished(), c.Withdrawn(), c.Blanked(Update), c.Blanked(Create), c.Blanked(c.Action), c.Replacing(c, true), c.DeletingDeposed("k"),
				}[picks[i]%7]
			}
		}
		again := plantest.Must(plantest.Must(file.Rewrite(plan, plantest.State(2))).Plan())
		if !slices.EqualFunc(plan.Changes, again.Changes, func(a, b Change) bool {
			return a.Address == b.Address && a.Deposed == b.Deposed && a.Action == b.Action
		}) {
			t.Errorf("wrote %v, and read %v", plan.Changes, again.Changes)
		}
	})
}

// FuzzParse does the same for the archive around the plan.
func FuzzParse(f *testing.F) {
	f.Add(plantest.File(sample, plantest.State(1, "t.b")))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := Parse(data)
		if err != nil {
			return
		}
		_, _ = file.Sources() // these only must not panic
		_, _ = file.Providers()
		plan, err1 := file.Plan()
		state, err2 := file.State()
		if err1 != nil || err2 != nil {
			return
		}
		if edited, err := file.Rewrite(plan, state); err == nil {
			if _, err := edited.Plan(); err != nil {
				t.Errorf("the copy cannot be read: %v", err)
			}
		}
	})
}
