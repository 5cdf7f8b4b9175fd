//go:build unix && faults

package rescue

import (
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/stack"
)

func TestAStageIsRescued(t *testing.T) {
	m := fixture.NewMove(t, stack.Terraform, `variable "value" { default = "old" }`+fixture.ConfigMap("settings", "var.value", ""))
	s := m.HTTPState()
	m.Init("-force-copy")
	m.Write("pause.tf", fixture.PausedStep("once"))
	m.Write("../pw", s.Password())
	m.Setenv("TFMEND_REFRESH_COMMAND", `echo TF_HTTP_PASSWORD=$(cat ../pw)`)
	m.Setenv("TFMEND_CLUSTER_CHANGE", "stage")
	a := m.Start(m.TfmendCommand("apply", "-auto-approve", "-var=size=2"))
	a.Await("paused")
	s.Expire()
	m.Write("../pw", s.Password())
	m.Write("once.go", "")
	a.Wait().WantCode(1).WantMessage("pushed errored.tfstate", "the next apply goes on")
	if m.Exists("errored.tfstate") || s.Holder() != "" {
		t.Error("the file or the lock is left")
	}
}
