//go:build unix

package harness

import (
	"fmt"
	"os"

	"tfmend/integration/internal/stack"
)

// Program is the [T] of a main package: any failed expectation ends the process.
type Program struct{}

// Helper does nothing, as no line numbers are printed.
func (Program) Helper() {}

// Cleanup has nothing to keep: servers and directories end with the process.
func (Program) Cleanup(func()) {}

// TempDir makes a directory.
func (p Program) TempDir() string {
	dir, err := stack.TempDir()
	check(p, err)
	return dir
}

// Errorf is Fatalf.
func (p Program) Errorf(format string, args ...any) { p.Fatalf(format, args...) }

// Fatalf prints a failure and exits.
func (Program) Fatalf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "\nFailed: "+format+"\n", args...)
	os.Exit(1)
}
