//go:build unix

package main

import (
	"fmt"
	"os/exec"

	"tfmend/integration/internal/harness"
)

// reportMemory sums up records in which each run has a directory of its own, which is the worst case.
func reportMemory() {
	line := func(i int) string {
		return fmt.Sprintf(`{"format":1,"time":"2026-03-01T08:30:00Z","dir":"builds/%07d","command":"apply",`+
			`"exit":0,"seconds":41.2,"outcome":"recovered",`+
			`"events":[{"rule":"failed-update","address":"helm_release.app","action":"restored"}]}`+"\n", i)
	}
	p := newProject()
	var reports []func() *exec.Cmd
	for _, lines := range []int{100_000, 1_000_000} {
		name := fmt.Sprint(lines, ".jsonl")
		fill(p.Path(name), lines*len(line(0)), "", line, "")
		defer p.Remove(name)
		reports = append(reports, command(p, harness.Tfmend(bench), "mend", "report", name))
	}
	c := measure(3, reports...)
	atMost("mend report, memory: 1,000,000 lines / 100,000", c[1].megabytes/c[0].megabytes, 1.5,
		"%.0f MB in %s", c[1].megabytes, ms(c[1].time))
}
