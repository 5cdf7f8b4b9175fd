//go:build unix

// Package commands tests the commands and settings that only report: doctor, explain, report,
// TFMEND_OBSERVE and TFMEND_RECORD.
package commands

import (
	"testing"

	"tfmend/integration/internal/fixture"
)

func TestMain(m *testing.M) { fixture.Main(m) }
