//go:build unix

package main

import (
	"fmt"
	"os"
	"regexp"
	"strings"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// show takes the place of a test: any failed expectation ends the demo.
type show struct{}

func (show) Helper() {}

// Cleanup has nothing to keep: servers and directories end with the process.
func (show) Cleanup(func()) {}

func (s show) TempDir() string {
	dir, err := stack.TempDir()
	if err != nil {
		s.Fatalf("%v", err)
	}
	return dir
}

func (s show) Errorf(format string, args ...any) { s.Fatalf(format, args...) }

func (show) Fatalf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "\nThe demo failed: "+format+"\n", args...)
	os.Exit(1)
}

func heading(text string) { fmt.Printf("\n%s\n\n", text) }

func note(text string) { fmt.Printf("   # %s\n", text) }

func observe(what, got, want string) {
	note(what + ": " + got)
	if got != want {
		show{}.Fatalf("%s should be %s", what, want)
	}
}

func plain(p *harness.Project, args ...string) harness.Result {
	fmt.Println("   $ terraform", strings.Join(args, " "))
	return excerpt(p.StartMerged(p.TerraformCommand(args...)).Wait())
}

func mended(p *harness.Project, args ...string) harness.Result {
	fmt.Println("   $ tfmend", strings.Join(args, " "))
	return excerpt(p.StartMerged(p.TfmendCommand(args...)).Wait())
}

// headline matches the lines that tell the story, out of pages of plan.
var headline = regexp.MustCompile(`(?m)^(?:│ )?(tfmend: .*|Error: [^:\n]*(?:: [a-z].*)?|Plan: .*|No changes\..*|(?:Apply|Destroy) complete!.*)`)

func excerpt(result harness.Result) harness.Result {
	for _, match := range headline.FindAllStringSubmatch(harness.Uncoloured(result.Stdout), -1) {
		fmt.Println("    ", match[1])
	}
	fmt.Println("     exit code", result.Code)
	return result
}
