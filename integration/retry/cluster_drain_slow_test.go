//go:build unix && faults

package retry

import (
	"strings"
	"syscall"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
	"tfmend/integration/internal/stack"
)

func TestClusterStagesAskAndGoOnAfterAKill(t *testing.T) {
	const prompt = "Enter a value:"
	m := fixture.NewMove(t, stack.Terraform, fixture.ConfigMap("settings", `"a"`, ""))
	m.Setenv("TFMEND_CLUSTER_CHANGE", "drain")
	start := func() *harness.Process { return m.StartOnTerminal(m.TfmendCommand("apply", "-var=site=new"), 200) }

	// Ctrl-C at the drain's prompt.
	run := start()
	run.Await(prompt)
	run.Type("\x03")
	interrupted := run.Wait().WantCode(1).WantOutput("stopped in stage 2 of 4")
	fixture.WantEqual(t, "a later stage began", strings.Contains(interrupted.Stdout, "stage 3 of 4"), false)
	m.WantConfigMaps("settings", "")

	// Killed when the old cluster is empty and not yet replaced.
	run = start()
	run.Await(prompt)
	run.Type("yes\n")
	run.AwaitNth(2, prompt)
	run.SignalGroup(syscall.SIGKILL)
	run.Wait()
	m.WantConfigMaps("", "")
	m.WantCluster(m.Old, 1)

	run = start()
	run.Await(prompt)
	run.Type("yes\n")
	run.Wait().WantCode(0)
	m.WantConfigMaps("", "settings")

	// And back, with a prompt for each stage.
	m.Setenv("TFMEND_CLUSTER_CHANGE", "stage")
	run = m.StartOnTerminal(m.TfmendCommand("apply"), 200)
	for n := 1; n <= 2; n++ {
		run.AwaitNth(n, prompt)
		m.WantConfigMaps("", "settings")
		run.Type("yes\n")
	}
	run.Wait().WantCode(0)
	m.WantCluster(m.Old, 1)
	m.WantConfigMaps("settings", "settings")
}
