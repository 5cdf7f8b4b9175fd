//go:build unix

// Package repair tests the edits that tfmend makes to a state, and that none can lose a write.
package repair

import (
	"testing"

	"tfmend/integration/internal/fixture"
)

func TestMain(m *testing.M) { fixture.Main(m) }
