//go:build unix

// Bench prints what tfmend costs, each figure as a ratio to a baseline from the
// same run. Arguments choose among the parts; without any, all of them run.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"time"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

var (
	bench  harness.Program
	missed bool
)

type part struct {
	name string
	run  func()
}

// A child's peak memory counts this process's, so the parts that hold large states come last.
var parts = []part{
	{"start", startUp},
	{"state", stateCheck},
	{"pulls", remotePulls},
	{"remote", remotePlan},
	{"report", reportMemory},
	{"output", throughput},
	{"relay", relay},
	{"relay-large", relayLarge},
	{"resume", resume},
	{"resume-wide", resumeWide},
	{"resume-large", resumeLarge},
}

func main() {
	for _, name := range os.Args[1:] {
		if !slices.ContainsFunc(parts, func(p part) bool { return p.name == name }) {
			bench.Fatalf("there is no benchmark called %q; scripts/bench lists them", name)
		}
	}
	fmt.Printf("%s/%s, %d cores, %s\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	for _, p := range parts {
		if len(os.Args) == 1 || slices.Contains(os.Args, p.name) {
			p.run()
		}
	}
	if missed {
		os.Exit(1)
	}
}

// atMost prints a figure beside its limit.
func atMost(what string, got, limit float64, detail string, args ...any) {
	verdict := "ok"
	if got > limit {
		verdict, missed = "MISSED", true
	}
	fmt.Printf("%-58s %7.3f  limit %-5g %-6s %s\n", what, got, limit, verdict, fmt.Sprintf(detail, args...))
}

// compare prints the ratio of two medians beside its limit.
func compare(what string, limit float64, ours, baseline []time.Duration) {
	a, b := median(ours), median(baseline)
	atMost(what, ratio(a, b), limit, "%.2f s against %.2f s", a.Seconds(), b.Seconds())
}

// cost is a command's median time and its greatest memory, its children's included.
type cost struct {
	time      time.Duration
	megabytes float64
}

func ratio(a, b time.Duration) float64 { return float64(a) / float64(b) }

func ms(d time.Duration) string { return fmt.Sprintf("%.2f ms", ratio(d, time.Millisecond)) }

// measure runs the commands in turn, so that the machine's moods fall on all
// alike. Their output is discarded.
func measure(rounds int, commands ...func() *exec.Cmd) []cost {
	costs, times := make([]cost, len(commands)), make([][]time.Duration, len(commands))
	unit := 1024.0
	if runtime.GOOS == "darwin" {
		unit = 1
	}
	for range rounds {
		for i, command := range commands {
			cmd, began := command(), time.Now()
			if err := cmd.Run(); err != nil {
				bench.Fatalf("%s: %v", cmd, err)
			}
			times[i] = append(times[i], time.Since(began))
			costs[i].megabytes = max(costs[i].megabytes, float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)*unit/1e6)
		}
	}
	for i := range costs {
		costs[i].time = median(times[i])
	}
	return costs
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

func newProject() *harness.Project {
	p := harness.New(bench, stack.Terraform)
	p.Unsetenv("GOGC")
	return p
}

func command(p *harness.Project, program string, args ...string) func() *exec.Cmd {
	return func() *exec.Cmd { return p.Command(program, args...) }
}

func must[V any](value V, err error) V {
	if err != nil {
		bench.Fatalf("%v", err)
	}
	return value
}
