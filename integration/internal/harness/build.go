//go:build unix

package harness

import (
	"fmt"
	"os/exec"
	"path"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"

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
	build := sync.OnceValues(func() (string, error) { return compile(pkg) })
	return func(t T) string {
		t.Helper()
		binary, err := build()
		check(t, err)
		return binary
	}
}

// compile builds into the test cache, where Go leaves a binary that is up to date, so that only the first
// test package links it. Each process then runs a copy, which a later build cannot change.
func compile(pkg string) (string, error) {
	cache, err := stack.Cache()
	if err != nil {
		return "", err
	}
	dir, err := stack.TempDir()
	if err != nil {
		return "", err
	}
	built := filepath.Join(cache, "built-"+path.Base(pkg))
	lock := flock.New(built + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	// A copy made in this process could leak the open file to a parallel test's child: "text file busy".
	binary := filepath.Join(dir, path.Base(pkg))
	cmd := exec.Command("/bin/sh", "-c", `go build -buildvcs=false -o "$1" "$0" && cp "$1" "$2"`, pkg, built, binary)
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0") // as it is released
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", pkg, err, out)
	}
	return binary, nil
}
