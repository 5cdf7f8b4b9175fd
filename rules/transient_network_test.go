package rules

import (
	"testing"

	"tfmend/internal/tfplan"
)

func TestOnlyBriefFaultsAreTransient(t *testing.T) {
	const get = `Get "https://k.example/api/v1/namespaces/a": `
	for _, text := range []string{
		get + "EOF",
		get + "net/http: HTTP/1.x transport connection broken: unexpected EOF",
		"Get https://k.example/api: EOF",
		"unexpected error when reading response body. Please retry. Original error: unexpected EOF",
		get + "read tcp 192.0.2.1:404->192.0.2.2:443: read: connection reset by peer",
		get + "http2: client connection lost",
		get + "net/http: TLS handshake timeout",
		get + "dial tcp 192.0.2.2:443: i/o timeout",
		get + "context deadline exceeded",
		"etcdserver: request timed out",
		"the server is currently unable to handle the request (get configmaps a)",
		`an error on the server ("") has prevented the request from succeeding`,
		"reading IAM Role (a): operation error IAM: GetRole, StatusCode: 400, api error Throttling: Rate exceeded",
		"operation error S3: GetObject, https response error StatusCode: 503, api error SlowDown: Reduce your rate.",
		"googleapi: Error 429: Quota exceeded",
		"unexpected status 502 (502 Bad Gateway) with response: <html>",
		"Error loading state: Unexpected HTTP response code 503",
	} {
		wantVerdict(t, TransientNetwork, true, errorAt("acme_thing.a", text), errorAt("", text))
	}
	for _, text := range []string{
		`Get "https://localhost:6443/api": dial tcp 127.0.0.1:6443: connect: connection refused`,
		get + "dial tcp: lookup k.example: no such host",
		"context deadline exceeded",
		"timed out waiting for the condition",
		"no valid credential sources found: no EC2 IMDS role found: dial tcp 169.254.169.254:80: i/o timeout",
		`creating Alarm "503 Service Unavailable": no such topic`,
		"port 503 is out of range",
		"local-exec provisioner error\ncurl: connection reset by peer",
		"Failed to install provider\na.example: 503 Service Unavailable; b.example: not found",
		// No network had a part in these.
		"error asking for approval: EOF",
		"Error asking for input to configure backend \"s3\": bucket: EOF",
		"Failed to read the given file as a state or plan file\nzip: unexpected EOF",
		"Plugin error\nrpc error: code = Unavailable desc = error reading from server: EOF",
		"Plugin error\nread tcp 127.0.0.1:2->127.0.0.1:3: An existing connection was forcibly closed by the remote host",
		"Failed to load plugin schemas\nread unix @->/tmp/plugin1: read: connection reset by peer",
		"write /dev/stdout: broken pipe",
		// These may have written.
		"Error acquiring the state lock\nError message: Unexpected HTTP response code 503",
		`Error copying state from the previous "local" backend: Post "https://a.example": EOF`,
	} {
		wantVerdict(t, Unknown, false, errorAt("", text))
	}
}

func TestTransientFaultIsUnknownOnceAChangeHasBegun(t *testing.T) {
	errs, p := []Diagnostic{errorAt("acme_thing.a", `Get "https://a.example": EOF`)}, &tfplan.Progress{}
	p.Read("acme_thing.a")
	if v := (Set{}).ClassifyRun(errs, Run{Progress: p})[0]; v.Rule != TransientNetwork || !v.Retry {
		t.Errorf("before a change: got %+v", v)
	}
	p.Start("acme_thing.b", tfplan.Create)
	if v := (Set{}).ClassifyRun(errs, Run{Progress: p})[0]; v != (Verdict{Rule: Unknown, Address: "acme_thing.a"}) {
		t.Errorf("after one: got %+v", v)
	}
	if v := (Set{Custom: retryAnything}).ClassifyRun(errs, Run{Progress: p})[0]; v.Rule != "flaky" || !v.Retry {
		t.Errorf("under a team's rule: got %+v", v)
	}
}
