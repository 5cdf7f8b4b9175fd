//go:build unix

package main

import (
	"fmt"
	"regexp"
	"strings"

	"tfmend/integration/internal/harness"
)

// demo ends the program at any failed expectation.
var demo harness.Program

func heading(text string) { fmt.Printf("\n%s\n\n", text) }

func note(text string) { fmt.Printf("   # %s\n", text) }

func observe(what, got, want string) {
	note(what + ": " + got)
	if got != want {
		demo.Fatalf("%s should be %s", what, want)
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
var headline = regexp.MustCompile(`(?m)^(?:│ )?(tfmend: .*|Error: [^:\n]*(?:: the .*)?|` +
	`Plan: .*|No changes\..*|(?:Apply|Destroy) complete!.*)`)

func excerpt(result harness.Result) harness.Result {
	for _, match := range headline.FindAllStringSubmatch(harness.Uncoloured(result.Stdout), -1) {
		fmt.Println("    ", match[1])
	}
	fmt.Println("     exit code", result.Code)
	return result
}
