//go:build unix

// Package keepalive tests how AWS keys and token files are kept alive, for one command and for a whole job.
package keepalive

import (
	"testing"

	"tfmend/integration/internal/fixture"
)

func TestMain(m *testing.M) { fixture.Main(m) }
