//go:build unix

package resume

import (
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

func TestChangedSince(t *testing.T) {
	for change, want := range map[string]bool{
		"true":                  false,
		"touch v1/other other":  false,
		"echo >>v1/conf":        true,
		"rm v1/conf":            true,
		"ln -sfn v2 current":    true,
		"ln -sfn v2 data":       true,
		"mv v1 old && mv v2 v1": true,
		"mv v2/conf v1/conf":    true,
		"ln -sfn current data":  true,
	} {
		dir := t.TempDir()
		run := func(script string) {
			cmd := exec.Command("sh", "-ec", script)
			if cmd.Dir = dir; cmd.Run() != nil {
				t.Fatalf("%s failed", script)
			}
		}
		run("mkdir v1 v2; touch v1/conf v2/conf; ln -s v1 data; ln -s data current")
		since := time.Now()
		time.Sleep(20 * time.Millisecond) // the file system's clock is coarse
		run(change)
		if got := changedSince(filepath.Join(dir, "current", "conf"), since); got != want {
			t.Errorf("after %q: got %t", change, got)
		}
	}
}
