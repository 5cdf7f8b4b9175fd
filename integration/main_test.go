package integration

import (
	"flag"
	"fmt"
	"testing"
)

// TestMain leaves these tests out of a -short run, which must need nothing fetched.
func TestMain(m *testing.M) {
	if flag.Parse(); testing.Short() {
		fmt.Println("-short leaves out the integration tests")
		return
	}
	m.Run()
}
