package recovery

import (
	"strings"
	"testing"

	"tfmend/rules"
	"tfmend/wrapper/internal/plantest"
)

func TestRefusedWriteIsOwedUntilItsUpdateRuns(t *testing.T) {
	refused := func(address, request string) rules.Diagnostic {
		return rules.Diagnostic{Address: address, Summary: "operation error EC2: " + request + ", api error RequestExpired"}
	}
	first := Attempt{
		Progress: plantest.Progress("updating t.a", "updating t.b", "updating t.read", "creating t.new"),
		Errors: []rules.Diagnostic{
			refused("t.a", "StartInstances"), refused("t.b", "ModifyVolume"),
			refused("t.read", "DescribeVolumes"), refused("t.new", "CreateVolume"),
		},
	}
	second := Attempt{launch: launch{Owed: first.owed()}, Progress: plantest.Progress("updated t.b")}
	third := Attempt{launch: launch{Owed: second.owed()}, Progress: plantest.Progress("created t.new")}
	err := third.checkNothingOwed()
	if err == nil || !strings.HasPrefix(err.Error(), "t.a: ") || strings.Contains(err.Error(), "\n") {
		t.Errorf("want only t.a to be owed, and got %v", err)
	}
	third.Progress = plantest.Progress("updated t.a")
	if err := third.checkNothingOwed(); err != nil {
		t.Errorf("after its update: %v", err)
	}
}
