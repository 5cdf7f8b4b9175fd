//go:build unix

package retry

import (
	"strings"
	"testing"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/stack"
)

func TestClusterIsNotDrainedOnAGuess(t *testing.T) {
	m := fixture.NewMove(t, stack.Terraform, fixture.ConfigMap("settings", `"a"`, ""))
	m.Setenv("TFMEND_CLUSTER_CHANGE", "drain")

	// The same server will be there afterwards.
	m.WantRefusal("apply", "-auto-approve", "-replace="+fixture.MainCluster).WantApplies(1).WantMessage("cannot tell")

	// One cluster is deleted and another created, under another address.
	m.Write("cluster/main.tf", strings.ReplaceAll(fixture.ClusterModule, "this", "green"))
	m.WantRefusal("apply", "-auto-approve", "-var=site=new").WantApplies(1).WantMessage("cannot tell", "terraform_data.green")
	m.WantConfigMaps("settings", "")
}
