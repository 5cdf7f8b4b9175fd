//go:build unix && faults

// Package sweeps puts one fault at every point of a run in turn. It takes hours, and so needs the
// faults build tag.
package sweeps

import (
	"testing"

	"tfmend/integration/internal/fixture"
)

func TestMain(m *testing.M) { fixture.Main(m) }
