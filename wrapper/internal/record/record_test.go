package record

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestRunAfterATearAtAnyByteIsRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "runs")
	// The address imitates the start of a line.
	if err := Append(path, Run{Outcome: "mended", Events: []Event{{Address: `a.b["{"format":1}"]`}}}); err != nil {
		t.Fatal(err)
	}
	line, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for cut := 1; cut < len(line); cut++ {
		runs := 0
		torn, newer, err := Read(bytes.NewReader(append(line[:cut:cut], line...)), func(Run) { runs++ })
		if err != nil || runs != 1 || torn != (Skipped{1, 1}) || newer.Count > 0 {
			t.Errorf("cut at %d: %d runs, %+v, %v", cut, runs, torn, err)
		}
	}
}

func TestRowsAreLimitedAndNoRunIsLost(t *testing.T) {
	sum := NewSummary()
	for i := range maxRows + 5 {
		sum.Add(Run{Dir: fmt.Sprint(i), Outcome: "stopped", Events: []Event{{Rule: fmt.Sprint(i)}}})
	}
	sum.Add(Run{Dir: "0", Outcome: "stopped"})
	sum.Finish()
	if len(sum.Dirs) != maxRows+1 || *sum.Dirs[0] != (DirRow{Others, 5, Outcomes{Stopped: 5}}) || sum.Dirs[1].Runs != 2 {
		t.Errorf("%d directories, starting with %+v and %+v", len(sum.Dirs), sum.Dirs[0], sum.Dirs[1])
	}
	if len(sum.Rules) != maxRows+1 || sum.Rules[0].Rule != Others || sum.Rules[0].Runs != 5 {
		t.Errorf("%d rules, starting with %+v", len(sum.Rules), sum.Rules[0])
	}
}

func TestDirName(t *testing.T) {
	top := t.TempDir()
	const cached = "live/prod/.terragrunt-cache/a/b"
	for _, checkout := range []string{".", cached} {
		if err := os.MkdirAll(filepath.Join(top, checkout, ".git"), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	for dir, want := range map[string]string{".": ".", "live/prod": "live/prod", cached + "/module": "live/prod"} {
		if got := DirName(filepath.Join(top, dir)); got != want {
			t.Errorf("%s is named %q, want %q", dir, got, want)
		}
	}
}
