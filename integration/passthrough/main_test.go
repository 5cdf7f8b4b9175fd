//go:build unix

// Package passthrough tests that tfmend is Terraform when nothing is wrong: the same output, exit
// code, prompts and signals, also under the programs that drive Terraform.
package passthrough

import (
	"testing"

	"tfmend/integration/internal/fixture"
)

func TestMain(m *testing.M) { fixture.Main(m) }
