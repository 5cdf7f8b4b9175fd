//go:build unix

package harness

import (
	"fmt"
	"os/exec"
	"path"
	"path/filepath"
	"sync"

	"tfmend/integration/internal/stack"
)

var tfmend = Builder("tfmend")

// Tfmend is the path of the binary under test.
func Tfmend(t T) string {
	t.Helper()
	return tfmend(t)
}

// Builder returns a function that compiles a main package of this module on
// its first call, and gives the path of the result.
func Builder(pkg string) func(T) string {
	build := sync.OnceValues(func() (string, error) {
		dir, err := stack.TempDir()
		if err != nil {
			return "", err
		}
		binary := filepath.Join(dir, path.Base(pkg))
		cmd := exec.Command("go", "build", "-buildvcs=false", "-o", binary, pkg)
		cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0") // as it is released
		if out, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("building %s: %w\n%s", pkg, err, out)
		}
		return binary, nil
	})
	return func(t T) string {
		t.Helper()
		binary, err := build()
		check(t, err)
		return binary
	}
}
