//go:build unix && faults

package sweeps

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"tfmend/integration/internal/fixture"
)

// In each round tfmend mends the state while plain Terraform adds a resource to
// it. Either may be refused, but what one of them reports as written must stay.
func TestRaceAgainstPlainTerraform(t *testing.T) {
	t.Parallel()
	for name, remote := range map[string]bool{"local": false, "remote": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, stuck := stuckProject(t, remote, map[bool]int{false: 1 << 20, true: 1}[remote])
			const identity = "resources.1.instances.0.identity" // the pod's, after the token's data source
			outcomes, random := fixture.NewTally(t), rand.New(rand.NewPCG(3, 4))
			nulls, span := gjson.Get(stuck.Raw, identity).Raw, time.Second
			for round, written := 0, 0; round < 100; round++ {
				before := s.State()
				damaged, err := sjson.SetRaw(before.Raw, identity, nulls)
				if err != nil || !s.ParseState(damaged).Instances["kubernetes_pod.stuck"].NullIdentity() {
					t.Fatalf("cannot damage the state: %v", err)
				}
				setState(s, damaged)

				// Half the rounds wait for the lock, which is when a stale read would be written.
				wait := []string{"-lock-timeout=0s", "-lock-timeout=2m"}[round%2]
				lead := time.Duration((random.Float64()*1.5 - 0.5) * float64(span))
				apply := s.TerraformCommand("apply", "-auto-approve", wait, "-target=terraform_data.counter", fmt.Sprint("-var=rounds=", written+1))
				first, second := apply, s.TfmendCommand("mend", "state", wait)
				if lead < 0 {
					first, second = second, first
				}
				began := time.Now()
				running := s.Start(first)
				time.Sleep(lead.Abs() / 2)
				mend, plain := s.Run(second), running.Wait()
				if lead < 0 {
					mend, plain = plain, mend
				}
				span = (span + time.Since(began)) / 2

				after := s.State()
				for address, instance := range before.Instances {
					fixture.WantEqual(t, address, string(after.Instances[address].Attributes["id"]), string(instance.Attributes["id"]))
				}
				if plain.Code == 0 {
					written++
				}
				fixture.WantEqual(t, "instances", len(after.Instances), len(stuck.Instances)+written)
				fixture.WantEqual(t, "the identity is still null", after.Instances["kubernetes_pod.stuck"].NullIdentity(), mend.Code != 0)
				if t.Failed() {
					t.Fatalf("%s\n%s", plain, mend)
				}
				switch {
				case plain.Code != 0:
					plain.WantOutput("Error acquiring the state lock")
					outcomes.Add("Terraform met tfmend's lock")
				case mend.Code == 0:
					outcomes.Add("both wrote")
				case strings.Contains(mend.Messages(), "lock"):
					outcomes.Add("tfmend met Terraform's lock")
				default:
					// Terraform's push says so itself, if the write came at the last moment.
					if !strings.Contains(mend.Messages(), "serial") {
						mend.WantMessage("someone else wrote")
					}
					outcomes.Add("tfmend saw the newer state and did not write")
				}
			}
		})
	}
}
