package recovery

import (
	"testing"

	"tfmend/rules"
	"tfmend/wrapper/internal/plantest"
)

func TestRefusedWriteIsOwedUntilItsUpdateRuns(t *testing.T) {
	const expired = "api error RequestExpired: Request has expired."
	for name, c := range map[string]struct {
		first, request, cause, later string
		owed                         bool
	}{
		"nothing was left to do":    {"updating t.a", "ModifyVolume", expired, "created t.b", true},
		"the update ran again":      {"updating t.a", "ModifyVolume", expired, "updated t.a", false},
		"no update makes it":        {"updating t.a", "StartInstances", expired, "updated t.a", true},
		"only a read was refused":   {"updating t.a", "DescribeVolumes", expired, "created t.b", false},
		"the write may have landed": {"updating t.a", "ModifyVolume", "i/o timeout", "created t.b", false},
		"it was a create":           {"creating t.a", "CreateVolume", expired, "created t.a", false},
	} {
		d := rules.Diagnostic{Address: "t.a", Summary: "operation error EC2: " + c.request + ", " + c.cause}
		first := Attempt{
			Progress: plantest.Progress(c.first), Errors: []rules.Diagnostic{d}, Verdicts: []rules.Verdict{rules.Set{}.Judge(d)},
		}
		second := Attempt{launch: launch{Owed: first.owed()}, Progress: plantest.Progress(c.later)}
		third := Attempt{launch: launch{Owed: second.owed()}, Progress: plantest.Progress()}
		if err := third.checkNothingOwed(); (err != nil) != c.owed {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
