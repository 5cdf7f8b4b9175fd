//go:build unix

// Package relay tests the token relay, which renews a Kubernetes token under a running provider.
package relay

import (
	"testing"

	"tfmend/integration/internal/fixture"
)

func TestMain(m *testing.M) { fixture.Main(m) }
