//go:build unix

// Package retry tests the one retry: it must end as an unbroken run does, or stop and say why.
package retry

import (
	"testing"

	"tfmend/integration/internal/fixture"
)

func TestMain(m *testing.M) { fixture.Main(m) }
