package rules

import (
	"sync"

	"tfmend/internal/lazy"
)

// vendors is the catalogue of expiry, the most specific wording first so that its advice wins.
// A state backend speaks in its cloud's words, and so shares its entry.
var vendors = sync.OnceValue(func() []vendor {
	return []vendor{
		{"the AWS SSO session", "run `aws sso login`", says(
			errorCode(`SSOProviderInvalidToken`),
			`SSO (session|token)( associated with this profile)? (has|is) expired`,
			`SSO OIDC: CreateToken.*(InvalidGrant|ExpiredToken)Exception`,
			`refresh cached SSO token failed.*InvalidGrantException`,
			`loading SSO Token: .*expired`, `token from sso: Token has expired`,
			`UnauthorizedException: Session token not found or invalid`,
		)},
		{"the AWS web identity token", "get a new OIDC token from the CI system or the cluster", says(
			`(WebIdentity|web identity).*(ExpiredToken|Token (is )?expired|Token is too old)`,
			`ExpiredTokenException.*WebIdentity`,
		)},
		{"the AWS session", "assume the role again (`aws configure export-credentials --format env` " +
			"prints a profile's new keys)", says(
			errorCode(`ExpiredToken(Exception)?|TokenRefreshRequired`),
			// EC2's word for an expired session. The form that means a wrong clock is ruled out earlier.
			errorCode(`RequestExpired`),
			`security token included in the request (is|has) expired`, `The provided token has expired`,
			`refreshed credentials are still expired`,
		)},
		{"the Google workload identity token", "get a new OIDC token from the CI system", says(
			`ID Token issued at \S+ is stale`,
		)},
		{"the Google credentials", "run `gcloud auth application-default login`", says(
			`reauth related error`, `Reauthentication (is needed|required|failed)`,
			errorCode(`invalid_rapt|rapt_required|ACCESS_TOKEN_EXPIRED`),
			`Token has been expired or revoked`,
			`\b(oauth2(/google)?|auth): .*invalid_grant.{1,30}Bad Request`,
			// Google's APIs do not say why they reject an access token, and the usual reason is its age.
			`Request had invalid authentication credentials`, `googleapi: Error 401: Invalid Credentials`,
		)},
		{"the Azure federated token", "get a new OIDC token from the CI system, " +
			"or let the provider fetch its own through ARM_OIDC_REQUEST_URL", hasEntraCode(entraFederationExpired)},
		{"the Azure SAS token", "issue another with `az storage container generate-sas`", says(
			`Signature not valid in the specified (key )?time frame`,
			// A token that states no start is taken to start now.
			`Signed expiry time \[.*\] (must|has to) be after signed start time`,
		)},
		{"the Azure login", "run `az login`", hasEntraCode(entraLoginExpired)},
		{"the Azure login", "run `az login`", says(
			errorCode(`ExpiredAuthenticationToken|Authentication_ExpiredToken`),
			`access token expiry UTC time`, `Lifetime validation failed[.,] the token is expired`, `\bIDX10223\b`,
			`Access token has expired or is not yet valid`, `No valid \(unexpired\) Azure CLI Auth Tokens`,
		)},
		{"the Vault token", "run `vault login`", says(
			// A policy's refusal is "permission denied" alone, and the default policy lets any live token look
			// itself up.
			`Code: 403\. Errors:.*\* (invalid|bad) token`, `auth/token/(lookup|renew)-self Code: 403\.`,
			`Code: 40[013]\. Errors:.*token (is |has )?expired`,
		)},
		{"the GitHub token", "run `gh auth login`, or make a new installation token (they last an hour)", says(
			`\b401 Bad credentials`, `401 Unauthorized body: .{0,30}Bad credentials`,
			`claim \('exp'\) must be a numeric value representing the future time`,
		)},
		{"the Databricks token", "run `databricks auth login`", says(
			`Token is expiring within \d+ seconds`, `databricks.*refresh token is invalid`,
		)},
		{"the Snowflake session", "get a new OAuth token or sign in again", says(
			`(^|[\s:])(390112|390114|390195|390318)( \(\w+\))?: `,
		)},
		{"the Alibaba Cloud STS token", "run `aliyun sts AssumeRole`", alibabaExpired},
		{"the Open Telekom Cloud or Huawei Cloud token", "run `openstack token issue`",
			says(`The token must be updated`, `APIGW\.0307\b`)},
		{"the vSphere session", "run again, with the provider's vim_keep_alive set below the server's session timeout",
			says(`The session is not authenticated`)},
		{"the Argo CD session", "run `argocd relogin`", says(`invalid session: .{0,40}token (is|has) expired`)},
		{
			"the Kubernetes token has probably",
			"let the provider fetch its own with an exec block " +
				"(`aws eks get-token`, `gke-gcloud-auth-plugin`, `kubelogin get-token`)",
			message.kubernetesRejected,
		},
		{"the http backend's credentials have probably", "put new ones in TF_HTTP_PASSWORD", httpBackendRejected},
		{"the Databricks token", "run `databricks auth login`", plainlyExpiredIn("databricks")},
		{"the Azure login", "run `az login`", plainlyExpiredIn("azurerm", "azuread", "azapi")},
		{"the Google credentials", "run `gcloud auth application-default login`",
			plainlyExpiredIn("google", "google-beta")},
		{"a token or session", "sign in again", message.plainlyExpired},
	}
})

// Alibaba Cloud sometimes reports its code as the quoted name of a bad parameter.
var alibabaText = lazy.Regexp(`\b(Invalid)?SecurityToken\.Expired\b`, `\bSecurityTokenExpired\b`)

func alibabaExpired(m message) bool { return alibabaText().MatchString(m.text) }

// The http backend drops the server's answer and keeps only the 401.
var httpBackendText = lazy.Regexp(
	`HTTP remote state endpoint requires auth`,
	`(saving|persist|upload) state: HTTP error: 401\b`, `state lock .*Unexpected HTTP response code 401\b`,
)

func httpBackendRejected(m message) bool {
	return httpBackendText().MatchString(m.prose)
}
