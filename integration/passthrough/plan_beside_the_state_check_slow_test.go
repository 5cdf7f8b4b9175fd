//go:build unix && faults

package passthrough

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
)

// The interrupt that drops an early plan must leave no lock and write no state, whenever it comes.
func TestEarlyPlanDroppedAtEveryMoment(t *testing.T) {
	fixture.InVariants(t, fixture.WithIdentities, func(t *testing.T, s fixture.Scenario) {
		e := newEarlyPlan(s, fixture.DamagedState(1))
		e.backend.Delay(40 * time.Millisecond)
		e.UseTerraform(e.WriteScript("../late/terraform", fmt.Sprintf(`case $1 in
state) [ -e pulled ] || { touch pulled; sleep $PULL_LATE; } ;;
plan) [ -e planned ] || { touch planned; sleep $PLAN_LATE; } ;;
esac
exec %s "$@"`, harness.Path(t, s.Program))))
		for offset := -300; offset <= 200; offset += 20 {
			e.Setenv("PLAN_LATE", fmt.Sprint(float64(max(-offset, 0))/1000))
			e.Setenv("PULL_LATE", fmt.Sprint(float64(max(offset, 0))/1000))
			e.Remove("pulled")
			e.Remove("planned")
			e.backend.Store(fixture.DamagedState(1))
			stored := len(e.backend.Versions())

			r := e.Mend("plan", "-out=saved").WantCode(0).WantMessage("null-identity")

			fixture.WantEqual(t, "the dropped plan was seen", strings.Contains(r.Stdout+r.Stderr, "nterrupt"), false)
			fixture.WantEqual(t, "the lock", e.backend.Holder(), "")
			fixture.WantEqual(t, "states stored", len(e.backend.Versions()), stored+1)
		}
	})
}

// On this backend even a pull takes the lock, to make a workspace that does not exist.
func TestEarlyPlanOnANewState(t *testing.T) {
	fixture.InVariants(t, fixture.TextOnly, func(t *testing.T, s fixture.Scenario) {
		s.RemoteState()
		s.Write("main.tf", `resource "terraform_data" "new" {}`)
		s.Init()
		for range 10 {
			fixture.WantEqual(t, "plans", s.Mend("plan").WantCode(0).WantSilence().Calls.Count("plan"), 1)
		}
		for i := range 15 {
			s.Setenv("TF_WORKSPACE", fmt.Sprint("new-", i))
			s.Mend("plan").WantCode(0).WantSilence().WantOutput("1 to add")
		}
	})
}
