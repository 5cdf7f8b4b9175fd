// Command tfmend stands in for terraform. It runs the right real Terraform, and
// prevents or repairs a short list of known failures.
package main

import (
	"os"

	"tfmend/installer"
	"tfmend/wrapper"
)

// version is set by scripts/release.
var version string

func main() {
	if installer.AnswerProbe() {
		return
	}
	os.Exit(wrapper.Run(os.Args[1:], version))
}
