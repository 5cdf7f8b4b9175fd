package rules

import (
	"strings"
	"testing"
)

func TestExpiryInEachVendorsWords(t *testing.T) {
	for renew, texts := range map[string][]string{
		"aws sso login": {
			"No valid credential sources found\nfailed to refresh cached credentials, cached SSO token is expired, or not present, and cannot be refreshed",
			"operation error SSO: GetRoleCredentials, StatusCode: 401, UnauthorizedException: Session token not found or invalid",
			"operation error SSO OIDC: CreateToken, StatusCode: 400, InvalidGrantException: ",
		},
		"OIDC token": {
			"operation error STS: AssumeRoleWithWebIdentity, ExpiredTokenException: Token expired",
			`oauth2/google: status code 400: {"error":"invalid_grant","error_description":"ID Token issued at 1700000000 is stale to sign-in."}`,
			"AADSTS700024: Client assertion is not within its valid time range. Current time: 2030-01-01T12:00:00.5Z, assertion valid from 2030-01-01T11:00:00.0Z",
		},
		"aws configure export-credentials": {
			"reading IAM Role (ci): operation error IAM: GetRole, StatusCode: 403, api error ExpiredToken: gone",
			"describing EC2 VPC (vpc-1): api error RequestExpired: Request has expired.",
			"Error acquiring the state lock\nError message: ExpiredTokenException: gone\n\tstatus code: 400",
			"Error refreshing state: <Error><Code>ExpiredToken</Code></Error>",
			"An error occurred (ExpiredToken) when calling the ListBuckets operation",
		},
		"gcloud auth application-default login": {
			`Get "https://example.com/b": oauth2: "invalid_grant" "reauth related error (invalid_rapt)"`,
			`Failed to open state file: auth: "invalid_grant" "Token has been expired or revoked."`,
			`googleapi: Error 401: Denied. Details: [{"reason": "ACCESS_TOKEN_EXPIRED"}]`,
			"Error loading state: googleapi: Error 401: Invalid Credentials, authError",
		},
		"az login": {
			`StatusCode=401 Code="ExpiredAuthenticationToken" Message="Too old."`,
			"running Azure CLI: exit status 1: ERROR: AADSTS70008: Sign in.",
			"unexpected status 401 with OData error: InvalidAuthenticationToken: Lifetime validation failed, the token is expired.",
		},
		"generate-sas": {
			"Signature not valid in the specified time frame: Start [Tue, 01 Jan 2030 10:00:00 GMT] - Expiry [Tue, 01 Jan 2030 11:00:00 GMT] - Current [Tue, 01 Jan 2030 12:00:00 GMT]",
		},
		"vault login": {
			"Error making API request.\nURL: GET https://v.example/v1/kv/a\nCode: 403. Errors:\n\n* 2 errors occurred:\n\t* permission denied\n\t* invalid token",
			"Error making API request.\nURL: GET https://v.example/v1/auth/token/lookup-self\nCode: 403. Errors:\n\n* permission denied",
		},
		"gh auth login":         {"PATCH https://git.example/api/v3/repos/a/b: 401 Bad credentials []"},
		"databricks auth login": {`databricks-cli: token refresh: oauth2: "invalid_request" "Refresh token is invalid"`},
		"Snowflake":             {"open connection: 390318 (08001): OAuth access token expired."},
		"aliyun":                {"ErrorCode: InvalidSecurityToken.Expired"},
		"openstack":             {`{"error_code":"APIGW.0307"}`},
		"vim_keep_alive":        {"fetching datacenter: ServerFaultCode: The session is not authenticated."},
		"argocd relogin":        {"invalid session: token has invalid claims: token is expired"},
		"TF_HTTP_PASSWORD":      {"Error refreshing state: HTTP remote state endpoint requires auth"},
		"sign in again": {
			"[SDKError] Code=AuthFailure.TokenFailure, Message=Token is expired, RequestId=1",
			`status 401: {"message":"Token expired","code":401}`,
			`request failed: "your session has expired"`,
			`body: "{\"error\":\"expired_token\"}"`,
			"Unauthenticated: the access token is invalid or has expired",
			"login failed: expired credentials",
			"X-Acme-Auth-Token has expired.",
		},
	} {
		for _, text := range texts {
			d := errorAt("", text+"\nhunter2")
			wantVerdict(t, CredentialExpiry, true, d)
			advice := Set{}.Classify(d).Advice
			if !strings.Contains(advice, renew) || !strings.Contains(advice, "TFMEND_REFRESH_COMMAND") || strings.Contains(advice, "hunter2") {
				t.Errorf("%q: want advice with %q and none of the error, got %q", text, renew, advice)
			}
		}
	}
}

func TestAddressChoosesAdviceForPlainWording(t *testing.T) {
	v := Set{}.Classify(errorAt("databricks_job.etl", "cannot read job: Token is expired"))
	if !v.Retry || !strings.Contains(v.Advice, "databricks auth login") {
		t.Errorf("got %+v", v)
	}
}

func TestKubernetes401(t *testing.T) {
	wantVerdict(t, CredentialExpiry, true,
		errorAt("", "Unauthorized"),
		errorAt("", "error loading state: Unauthorized"),
		errorAt("", "Failed to get existing workspaces: Unauthorized"),
		errorAt("", "Error acquiring the state lock\nError message: Unauthorized\n\nTerraform acquires a state lock to protect the state"),
		errorAt("", `cannot patch "web" with kind Deployment: Unauthorized && cannot patch "web" with kind Service: Unauthorized`),
		errorAt("", "release web failed, and has been rolled back due to atomic being set: Unauthorized"),
		errorAt("", "Error waiting for deletion.\nError when waiting for resource \"web\" to be deleted: Unauthorized"),
		errorAt("", "update: failed to update: Unauthorized"),
		errorAt("helm_release.web", "installation failed\nUnauthorized"),
		errorAt(`module.a["x"].kubernetes_pod.web`, "waiting for the pod: Unauthorized"),
		errorAt("kubectl_manifest.web", "discovery: the server has asked for the client to provide credentials (get pods)"),
		errorAt("helm_release.web", `resource mapping not found for name: "web" namespace: "" from "": no matches for kind "Service" in version "v1"`),
	)
	wantVerdict(t, Unknown, false,
		errorAt("helm_release.web", `no matches for kind "Deployment" in version "extensions/v1beta1"`),
		errorAt("helm_release.web", `no matches for kind "Certificate" in version "cert-manager.io/v1"`),
		errorAt("helm_release.web", "failed to fetch https://charts.example/web.tgz : 401 Unauthorized"),
		errorAt("kubernetes_secret.a", `secrets "Unauthorized" not found`),
		errorAt("kubernetes_pod.a", `admission webhook "policy" denied the request: Unauthorized`),
		errorAt("kubernetes_pod.a", `Failed to pull image "web": Unauthorized`),
		errorAt("kubernetes_pod.a", `pods is forbidden: User "ci" cannot create resource "pods"`),
	)
}

func TestLookalikesAreNotExpiry(t *testing.T) {
	for _, text := range []string{
		// Permissions and keys.
		"api error AccessDenied: not allowed",
		"Error making API request.\nURL: GET https://v.example/v1/kv/a\nCode: 403. Errors:\n\n* permission denied",
		`oauth2: "invalid_grant" "Invalid JWT Signature."`,
		// Clocks.
		"InvalidSignatureException: Signature expired: 20300101T000000Z is now earlier than 20300101T001000Z",
		"RequestExpired: Request has expired. Timestamp date is 2030-01-01T00:00:00Z",
		"AADSTS700024: Current time: 2030-01-01T10:00:00.5Z, assertion valid from 2030-01-01T11:00:00.0Z",
		"Signature not valid in the specified time frame: Start [Tue, 01 Jan 2030 10:00:00 GMT] - Expiry [Tue, 01 Jan 2030 11:00:00 GMT] - Current [Tue, 01 Jan 2030 09:00:00 GMT]",
		// What a person must replace.
		"x509: certificate has expired or is not yet valid",
		"AADSTS7000222: The provided client secret keys for app 'a' are expired.",
		"login failed: the password has expired",
		// Somebody else's token.
		"Failed to download module\nthe token has expired",
		"Error making API request.\nCode: 500. Errors:\n\n* ExpiredToken: gone",
		"listing pods: the continue token has expired",
		"api error ExpiredNextTokenException: The pagination token expired.",
		// Text that anyone can write.
		"local-exec provisioner error\nOutput: ExpiredToken: gone",
		"remote-exec provisioner error\nthe server has asked for the client to provide credentials",
		"Resource precondition failed\nThe token has expired.",
		"Invalid value for variable\nThe session has expired.",
		`creating Alarm "token has expired": limit exceeded`,
		"creating CloudWatch Metric Alarm (ExpiredToken): limit exceeded",
		"NoSuchEntity: The role with name ExpiredToken cannot be found.",
		"reading s3://logs/ExpiredToken: no such key",
		"bucket token-expired: not empty",
	} {
		d := errorAt(`acme_thing.expired_token["ExpiredToken: x"]`, text)
		wantVerdict(t, Unknown, false, d, errorAt("", text))
		if expired(normalise(d)) {
			t.Errorf("%q counts as expired", text)
		}
	}
}
