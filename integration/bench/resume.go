//go:build unix

package main

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

// The step is finished when the token expires, and the ConfigMap is in flight.
const resumedConfig = `
variable "value" { default = "old" }
resource "terraform_data" "step" { triggers_replace = var.value }
resource "kubernetes_config_map" "app" {
  metadata {
    name      = "app"
    namespace = local.namespace
  }
  data       = { value = var.value }
  depends_on = [terraform_data.step]
}
`

func resume() { resumeOn(14e6, ballastSetting, 3) }

// resumeLarge has as many resources, each ten times the size. Terraform's own
// time grows faster than their number, which would hide tfmend's.
func resumeLarge() { resumeOn(140e6, strings.Repeat(ballastSetting, 22), 1) }

// resumeWide has 15 resources of 1 MB each.
func resumeWide() { resumeOn(15e6, strings.Repeat("x", 5000), 1) }

// resumeOn applies one saved plan twice in each round: unbroken by plain
// Terraform, and by tfmend with an expiry.
func resumeOn(size int, setting string, rounds int) {
	terraform := harness.Path(bench, stack.Terraform)
	p := newProject()
	k := p.Cluster()
	p.Connect(k, stack.Kubernetes)
	p.Write("main.tf", resumedConfig)
	writeBallast(p, size, setting)
	runToEnd(p.Command(terraform, "apply", "-auto-approve"), "2 added, 0 changed, 0 destroyed")
	before, megabytes := p.Read("terraform.tfstate"), stateMegabytes(p)
	undo := func() {
		if k.Value("app") != "new" {
			bench.Fatalf("the apply did not update the ConfigMap")
		}
		p.Write("terraform.tfstate", before)
		k.Patch("configmaps", "app", stack.Object{Data: map[string]string{"value": "old"}})
	}

	var unbroken, resumed usage
	for range rounds {
		runToEnd(p.Command(terraform, "plan", "-out=saved", "-var=value=new"), "1 to add, 1 to change, 1 to destroy")
		unbroken.add(runToEnd(p.Command(terraform, "apply", "saved"), "Apply complete"))
		undo()
		k.ExpireAt(stack.On(http.MethodPatch, "configmaps/app"))
		resumed.add(runToEnd(p.TfmendCommand("apply", "saved"), "1 of 2 approved changes are done"))
		undo()
	}
	compare(fmt.Sprintf("a resume on %.0f MB of state / an unbroken apply", megabytes), 3.5, resumed.elapsed, unbroken.elapsed)
	compare("  the same in processor time", 3.5, resumed.processor, unbroken.processor)
	if resumed.megabytes == 0 {
		fmt.Println("  tfmend's own memory is not measured, because this system has no /proc")
		return
	}
	atMost("  tfmend's own peak memory / the state", resumed.megabytes/megabytes, 10, "%.0f MB", resumed.megabytes)
}

// usage is what some runs of a command took. The processor time includes its
// children's, and the memory is the peak of the command alone.
type usage struct {
	elapsed, processor []time.Duration
	megabytes          float64
}

func (u *usage) add(more usage) {
	u.elapsed, u.processor = append(u.elapsed, more.elapsed...), append(u.processor, more.processor...)
	u.megabytes = max(u.megabytes, more.megabytes)
}

// runToEnd runs a command that must succeed and print some text, however long that takes.
func runToEnd(cmd *exec.Cmd, printed string) usage {
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	began, done := time.Now(), make(chan error)
	must(0, cmd.Start())
	go func() { done <- cmd.Wait() }()

	var peak float64
	for {
		select {
		case <-time.After(20 * time.Millisecond):
			peak = max(peak, peakMegabytes(cmd.Process.Pid))
		case err := <-done:
			took, text := time.Since(began), harness.Uncoloured(output.String())
			if err != nil || !strings.Contains(text, printed) {
				bench.Fatalf("%s: want success and %q, got %v:\n%s", cmd, printed, err, text[max(0, len(text)-4000):])
			}
			processor := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
			return usage{[]time.Duration{took}, []time.Duration{processor}, peak}
		}
	}
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMegabytes is the most resident memory that a live process has had so far, or 0.
func peakMegabytes(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // the process may just have ended
	found := highWaterMark.FindSubmatch(status)
	if found == nil {
		return 0
	}
	return must(strconv.ParseFloat(string(found[1]), 64)) * 1024 / 1e6
}
