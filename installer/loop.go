package installer

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// tfmend is itself called terraform, so it must not take itself for the real one. A copy or a link is known
// by its build information, but a script has to be run. So tfmend asks for a version in a way that no one
// else does, and a tfmend behind the script says what it is.
//
// A script that is not asked, such as one in TFMEND_TERRAFORM, may still lead back. So tfmend notes in the
// environment each command that it hands to a script, and a tfmend that finds its own command there passes
// over that script. A plain counter would let the loop run several times, each with a retry of its own.
const (
	mainPackage = "tfmend"

	// probeFlag means -json to Terraform. Unlike a variable, an argument survives sudo and "env -i".
	probeFlag   = "-json=T"
	probeAnswer = "this is tfmend, not Terraform"

	callersVariable = "TFMEND_INTERNAL_TRAIL"
	// maxCallers ends a loop whose script alters the arguments on each turn. It
	// is deeper than anyone nests Terraform inside provisioners.
	maxCallers = 8
)

// AnswerProbe reports whether this process was started by another tfmend that
// is asking a script for its version. If so it has answered, and main must exit at once.
func AnswerProbe() bool {
	if !slices.Contains(os.Args, "version") || !slices.Contains(os.Args, probeFlag) {
		return false
	}
	// If the answer cannot be written, the other tfmend has gone.
	_, _ = fmt.Fprintln(os.Stdout, probeAnswer)
	return true
}

// callID identifies this very command being handed to path. A provisioner's
// terraform has other arguments or another directory; a loop has the same.
func callID(path string) string {
	dir, _ := os.Getwd()
	return digest(strings.Join(append([]string{path, dir}, os.Args[1:]...), "\x00"))
}

// noteCall returns the variable to set when running path.
func noteCall(path string) string {
	return callersVariable + "=" + strings.TrimSpace(os.Getenv(callersVariable)+" "+callID(path))
}

// cameThrough reports whether this process is the result of running path.
func cameThrough(path string) bool {
	calls := strings.Fields(os.Getenv(callersVariable))
	return len(calls) >= maxCallers || len(calls) > 0 && slices.Contains(calls, callID(path))
}
