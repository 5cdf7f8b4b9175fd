package output

import (
	"fmt"
	"io"
	"strings"
	"testing"
)

func readAll(text string) *Transcript {
	w := &Watcher{}
	_, _ = io.WriteString(w.tee(io.Discard, w.transcript.readText), text)
	return w.Transcript()
}

func TestProgressIsReadOnlyFromTerraformsOwnLines(t *testing.T) {
	for line, want := range map[string]string{
		"a.b: Modifying... [id=1]":                                "[a.b]",
		"\x1b[0m\x1b[1ma.b: Modifying... [id=1]\x1b[0m\x1b[0m":    "[a.b]",
		`module.m["x: y"].a.b["\": Creating"]: Modifying...`:      `[module.m["x: y"].a.b["\": Creating"]]`,
		"a.b: Modifying...\na.b: Modifications complete after 1s": "[]",
		"a.b (local-exec): c.d: Modifying...":                     "[]",
		"      + text = \"a.b: Modifying...\"":                    "[]",
		"a.b: Still modifying... [10s elapsed]":                   "[]",
		"a.b: Refreshing state... [id=a.b: Modifying...]":         "[]",
		"note: Modifying...":                                      "[]",
	} {
		if got := fmt.Sprint(readAll(line + "\n").Progress.FailedUpdates()); got != want {
			t.Errorf("%q leaves %s unfinished, want %s", line, got, want)
		}
	}
}

func TestRefreshingCountsAsWorkButNotAsChange(t *testing.T) {
	for _, line := range []string{"a.b: Refreshing state... [id=1]", `data.a.b["k"]: Reading...`, "Do you want to perform these actions?"} {
		if read := readAll(line); read.Working.IsZero() || read.Progress.Began() {
			t.Errorf("%q gives %+v", line, read)
		}
	}
}

func TestReplacementThatDestroysNothingIsNamed(t *testing.T) {
	read := readAll("  # a.b must be replaced\nPlan: 1 to add, 0 to change, 0 to destroy.\n")
	if err := read.Progress.Check(); err == nil || !strings.Contains(err.Error(), "destroy = false") {
		t.Errorf("got %v", err)
	}
}

func BenchmarkReadText(b *testing.B) {
	text := strings.Repeat("\x1b[0m\x1b[1mkubernetes_config_map.settings[\"eu-west\"]: Refreshing state... [id=default/settings-eu-west]\x1b[0m\n"+
		"      \x1b[33m~\x1b[0m\x1b[0m data        = {\n        }\n        id          = \"default/settings-eu-west\"\n"+
		"\x1b[0m\x1b[1mterraform_data.build (local-exec):\x1b[0m \x1b[0mcompiling module 1432 of 90210\n", 500)
	w := &Watcher{}
	to, data := w.tee(io.Discard, w.transcript.readText), []byte(text)
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		_, _ = to.Write(data)
	}
}
