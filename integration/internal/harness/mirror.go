//go:build unix

package harness

import (
	"net/http"
	"net/http/httptest"
)

// deadMirror is a release mirror with no releases, so that a download nobody
// meant fails at once and stays on loopback.
func deadMirror(t T) string {
	server := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(server.Close)
	return server.URL
}
