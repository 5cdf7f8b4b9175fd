package rules

import (
	"slices"
	"testing"

	"tfmend/internal/tfplan"
)

func TestErrorsThatMayBeAnExpiry(t *testing.T) {
	for _, text := range []string{
		// A 401.
		"Unauthorized",
		"reading the account: Unauthorized",
		"Failed to get existing workspaces: StatusCode: 401, api error Unauthorized: Unauthorized",
		"401: the token is missing, malformed or expired",
		"GET https://api.example/v2/things/7: 401 (request \"a\") Who are you",
		"[GET /things][401] listThings default",
		"Failed to open state file: got HTTP response code 401 with body: <Code>AuthenticationRequired</Code>",
		// A token or session that is called invalid.
		"api error InvalidClientTokenId: The security token included in the request is invalid.",
		"api error AuthFailure: AWS was not able to validate the provided access credentials",
		"api error InvalidAccessKeyId: No such key.",
		"unexpected status 403 (403 Server failed to authenticate the request. Check the header.)",
		"403: check whether your token has expired",
		"Session timed out",
		`{"code":"INVALID_SESSION_ID"}`,
		"com.acme.api.InvalidTokenException: null",
		`{"meta":{"msg":"api.err.LoginRequired"}}`,
		`{"problems":["The server could not verify the access token"]}`,
		"rpc error: code = Unauthenticated desc = no",
		"pushing image: denied: Your authorization token has expired.",
		`could not login to OCI registry "r.example": login attempt failed with status: 403 Forbidden`,
		// A sign-in that failed.
		`Get "https://k.example/api": getting credentials: exec: executable aws failed with exit code 255`,
		"failed to refresh cached credentials, process provider error: error in credential_process: exit status 1",
		// S3's refusals without a reason.
		"operation error S3: HeadObject, https response error StatusCode: 400, api error BadRequest: Bad Request",
		"waiting for S3 Bucket (logs) create: empty result",
		"reading S3 Bucket (logs): empty result",
	} {
		d := errorAt("acme_thing.a", text)
		wantVerdict(t, CredentialSuspected, false, d)
		if expired(normalise(d)) {
			t.Errorf("%q counts as expired", text)
		}
	}
	for _, text := range []string{
		"creating thing 401: quota exceeded",
		"dial tcp 192.0.2.1:401: connection refused",
		"api error UnauthorizedOperation: You are not authorized to perform this operation.",
		"403 Forbidden: Unauthorized",
		`getting credentials: exec: executable aws not found`,
		"operation error S3: PutObject, https response error StatusCode: 400, api error InvalidArgument: no",
		"waiting for IAM Role (a) create: empty result",
		`Status=400 {"code":"KeyCredentialsInvalidEndDate"}`,
		"InvalidParameter: invalid pagination token",
		`401 {"error":"invalid_client"}`,
		"401 Unauthorized: x509: certificate has expired",
		"Failed to install provider\nbad response code: 401",
		"local-exec provisioner error\ncurl: 401 Unauthorized",
	} {
		wantVerdict(t, Unknown, false, errorAt("acme_thing.a", text))
	}
}

func TestSuspicionNeedsProof(t *testing.T) {
	const at = "acme_thing.a"
	refused := []Diagnostic{errorAt(at, "401 Unauthorized")}
	for name, c := range map[string]struct {
		run    func(*tfplan.Progress)
		proven bool
	}{
		"nothing done":             {func(*tfplan.Progress) {}, false},
		"its own refresh failed":   {func(p *tfplan.Progress) { p.Read(at) }, false},
		"the first create failed":  {func(p *tfplan.Progress) { p.Start(at, tfplan.Create) }, false},
		"another provider worked":  {func(p *tfplan.Progress) { p.Read("data.other_x.b"); p.Finish("other_x.b", tfplan.Create) }, false},
		"another refresh worked":   {func(p *tfplan.Progress) { p.Read("module.m.acme_other.b"); p.Read(at) }, true},
		"refreshed, then updating": {func(p *tfplan.Progress) { p.Read(at); p.Start(at, tfplan.Update) }, true},
		"another create finished":  {func(p *tfplan.Progress) { p.Finish("acme_other.b", tfplan.Create) }, true},
	} {
		p := &tfplan.Progress{}
		c.run(p)
		for _, e := range []Run{
			{Renewable: true, Progress: p, StateRead: true},
			{Renewable: true, Earlier: true, Progress: p},
			{Earlier: true, Progress: p, StateRead: true},
		} {
			want := Verdict{Rule: Unknown, Address: at}
			if e.Renewable && (e.Earlier || c.proven) {
				want = Set{}.Classify(refused[0])
				want.Retry = true
			}
			if got := (Set{}).ClassifyRun(refused, e)[0]; got != want {
				t.Errorf("%s, with %+v: got %+v", name, e, got)
			}
		}
	}
}

func TestLocalWorkProvesNoCredentials(t *testing.T) {
	p := &tfplan.Progress{}
	p.Finish("terraform_data.a", tfplan.Create)
	refused := []Diagnostic{errorAt("", "401 Unauthorized")}
	if v := (Set{}).ClassifyRun(refused, Run{Renewable: true, Progress: p, StateRead: true})[0]; v.Rule != Unknown {
		t.Errorf("got %+v", v)
	}
}

func TestSuspicionAboutALostBackend(t *testing.T) {
	errs := []Diagnostic{
		errorAt("acme_thing.a", "401 Unauthorized"),
		errorAt("", "Failed to save state\nError saving state: 403 Server failed to authenticate the request."),
		errorAt("", "Error releasing the state lock\nError message: googleapi: got HTTP response code 401"),
	}
	for renewable, want := range map[bool][]string{
		true:  {CredentialSuspected, CredentialSuspected, CredentialSuspected},
		false: {Unknown, StateNotSaved, Unknown},
	} {
		var got []string
		for _, v := range (Set{}).ClassifyRun(errs, Run{Renewable: renewable, Earlier: true, Progress: &tfplan.Progress{}}) {
			if got = append(got, v.Rule); v.Retry {
				t.Errorf("a retry with the state unsaved: %+v", v)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("renewable %t: got %q, want %q", renewable, got, want)
		}
	}
}

func TestTeamRuleOutranksSuspicion(t *testing.T) {
	refused := errorAt("acme_thing.a", "401 Unauthorized")
	if v := (Set{Custom: retryAnything}).Classify(refused); v.Rule != "flaky" || !v.Retry {
		t.Errorf("got %+v", v)
	}
}

func TestReadingTheStateProvesTheBackendsCredentials(t *testing.T) {
	refused := []Diagnostic{errorAt("", "error loading state: operation error S3: HeadObject, "+
		"https response error StatusCode: 400, api error BadRequest: Bad Request")}
	for _, read := range []bool{true, false} {
		e := Run{Renewable: true, Progress: &tfplan.Progress{}, StateRead: read}
		if v := (Set{}).ClassifyRun(refused, e)[0]; v.Retry != read {
			t.Errorf("state read %t: got %+v", read, v)
		}
	}
}
