//go:build unix && faults

package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"tfmend/integration/internal/harness"
)

// The interrupt that drops an early plan must leave no lock and write no state, whenever it comes.
func TestEarlyPlanDroppedAtEveryMoment(t *testing.T) {
	inVariants(t, withIdentities, func(t *testing.T, s scenario) {
		e := newEarlyPlan(s, damagedState(1))
		e.backend.Delay(40 * time.Millisecond)
		e.UseTerraform(e.WriteScript("../late/terraform", fmt.Sprintf(`case $1 in
state) [ -e pulled ] || { touch pulled; sleep $PULL_LATE; } ;;
plan) [ -e planned ] || { touch planned; sleep $PLAN_LATE; } ;;
esac
exec %s "$@"`, harness.Path(t, s.terraform))))
		for offset := -300; offset <= 200; offset += 20 {
			e.Setenv("PLAN_LATE", fmt.Sprint(float64(max(-offset, 0))/1000))
			e.Setenv("PULL_LATE", fmt.Sprint(float64(max(offset, 0))/1000))
			e.Remove("pulled")
			e.Remove("planned")
			e.backend.Store(damagedState(1))
			stored := len(e.backend.Versions())

			r := e.mend("plan", "-out=saved").WantCode(0).WantMessage("null-identity")

			wantEqual(t, "the dropped plan was seen", strings.Contains(r.Stdout+r.Stderr, "nterrupt"), false)
			wantEqual(t, "the lock", e.backend.Holder(), "")
			wantEqual(t, "states stored", len(e.backend.Versions()), stored+1)
		}
	})
}

// On this backend even a pull takes the lock, to make a workspace that does not exist.
func TestEarlyPlanOnANewState(t *testing.T) {
	inVariants(t, textOnly, func(t *testing.T, s scenario) {
		s.RemoteState()
		s.Write("main.tf", `resource "terraform_data" "new" {}`)
		s.Init()
		for range 10 {
			wantEqual(t, "plans", s.mend("plan").WantCode(0).WantSilence().Calls.Count("plan"), 1)
		}
		for i := range 15 {
			s.Setenv("TF_WORKSPACE", fmt.Sprint("new-", i))
			s.mend("plan").WantCode(0).WantSilence().WantOutput("1 to add")
		}
	})
}
