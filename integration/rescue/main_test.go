//go:build unix

// Package rescue tests how a run that lost its backend gets its state saved and its own lock released.
package rescue

import (
	"testing"

	"tfmend/integration/internal/fixture"
)

func TestMain(m *testing.M) { fixture.Main(m) }
