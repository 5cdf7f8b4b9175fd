//go:build unix && faults

package integration

import (
	"fmt"
	"testing"
)

// One seed is run again with -run 'TestManyGeneratedConfigurations/^17$'.
func TestManyGeneratedConfigurations(t *testing.T) {
	outcomes := newTally(t)
	for seed := uint64(1); seed <= 300; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			outcome := runGenerated(t, seed)
			t.Log(outcome)
			outcomes.add(outcome)
		})
	}
}
