//go:build unix

// Package install tests how tfmend chooses and installs a Terraform, and how it is itself put
// on a machine or in a pipeline.
package install

import (
	"testing"

	"tfmend/integration/internal/fixture"
)

func TestMain(m *testing.M) { fixture.Main(m) }
