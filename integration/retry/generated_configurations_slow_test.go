//go:build unix && faults

package retry

import (
	"fmt"
	"testing"

	"tfmend/integration/internal/fixture"
)

// One seed is run again with -run 'TestManyGeneratedConfigurations/^17$'.
func TestManyGeneratedConfigurations(t *testing.T) {
	outcomes := fixture.NewTally(t)
	for seed := uint64(1); seed <= 300; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			outcome := runGenerated(t, seed)
			t.Log(outcome)
			outcomes.Add(outcome)
		})
	}
}
