package rules

import "testing"

func TestOnlyBrokenDownloadsAreRetried(t *testing.T) {
	const (
		provider = "Failed to install provider\nError while installing acme/widget v5.503.0: "
		module   = "Failed to download module\nCould not download module \"timed out\" (main.tf:503) source code: "
	)
	for text, retried := range map[string]bool{
		provider + "unexpected EOF": true,
		provider + "read tcp 192.0.2.1:404->192.0.2.2:443: read: connection reset by peer":                             true,
		provider + "net/http: TLS handshake timeout":                                                                   true,
		provider + "bad response code: 429":                                                                            true,
		provider + "failed to retrieve authentication checksums for provider: 502 Bad Gateway returned from a.example": true,
		provider + "failed to retrieve cryptographic signature for provider: unexpected EOF":                           true,
		module + "git exited with 128: fatal: unable to access 'x': The requested URL returned error: 503":             true,
		module + "git exited with 128: fatal: early EOF":                                                               true,
		"Failed to resolve provider packages\nrequest failed: 503 Service Unavailable returned from a.example":         true,

		provider + "archive has incorrect checksum zh:1 (expected zh:2)":                     false,
		provider + "the current package doesn't match any of the checksums":                  false,
		provider + "error checking signature: unexpected EOF":                                false,
		provider + "bad response code: 404":                                                  false,
		provider + "dial tcp 192.0.2.1:503: connect: connection refused":                     false,
		provider + "a.example: 503 Service Unavailable; b.example: 401 Unauthorized":         false,
		provider + "write /tmp/a: no space left on device":                                   false,
		module + "Permission denied (publickey). fatal: the remote end hung up unexpectedly": false,
		module + "zip: not a valid zip file":                                                 false,
		"reading the queue: no such queue":                                                   false,
	} {
		if retried {
			wantVerdict(t, FlakyDownload, true, errorAt("", text))
		} else {
			wantVerdict(t, Unknown, false, errorAt("", text))
		}
	}
}
