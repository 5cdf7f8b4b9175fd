package installer

import (
	"debug/buildinfo"
	"fmt"
	"os"
	"slices"
	"strings"
)

// Three guards keep tfmend from running itself. Copies and links are known by
// their build information. A script on PATH is probed, and a tfmend behind it
// owns up. Whatever escapes both, such as a script in TFMEND_TERRAFORM, carries
// a trail that the next tfmend recognises.
//
// One flag or counter would be simpler. But a flag would stop a provisioner from
// calling terraform, and a counter can only end a loop with an error, where the
// first two guards go on to the real Terraform that is later on PATH.
const (
	mainPackage = "tfmend"

	probeVariable = "TFMEND_INTERNAL_PROBE"
	probeAnswer   = "this is tfmend, not Terraform"

	trailVariable = "TFMEND_INTERNAL_TRAIL"
	// maxTrail ends a loop whose script alters the arguments on each turn. It
	// is deeper than anyone nests Terraform inside provisioners.
	maxTrail = 8
)

// AnswerProbe reports whether this process was started by another tfmend that
// is examining a script. If so it has answered, and main must exit at once.
func AnswerProbe() bool {
	if !slices.Contains(os.Args[1:], "version") || os.Getenv(probeVariable) == "" && !stdinIsTfmend() {
		return false
	}
	// If the answer cannot be written, the prober has gone.
	_, _ = fmt.Fprintln(os.Stdout, probeAnswer)
	return true
}

// stdinIsTfmend recognises a probe whose environment was cleared on the way, as
// by "env -i" or sudo: the prober also passes its own executable as stdin.
func stdinIsTfmend() bool {
	if info, err := os.Stdin.Stat(); err != nil || !info.Mode().IsRegular() {
		return false
	}
	build, err := buildinfo.Read(os.Stdin)
	return err == nil && build.Path == mainPackage
}

// footprint identifies this very command being handed to path. A provisioner's
// terraform has other arguments or another directory; a loop has the same.
func footprint(path string) string {
	dir, _ := os.Getwd()
	return digest(strings.Join(append([]string{path, dir}, os.Args[1:]...), "\x00"))
}

// trailThrough returns the variable to set when running path.
func trailThrough(path string) string {
	return trailVariable + "=" + strings.TrimSpace(os.Getenv(trailVariable)+" "+footprint(path))
}

// cameThrough reports whether this process is the result of running path.
func cameThrough(path string) bool {
	trail := strings.Fields(os.Getenv(trailVariable))
	return len(trail) >= maxTrail || len(trail) > 0 && slices.Contains(trail, footprint(path))
}
