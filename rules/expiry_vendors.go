package rules

import (
	"slices"
	"sync"

	"tfmend/internal/lazy"
)

// vendor is one issuer of credentials: how it words their expiry, and how to get new ones.
type vendor struct {
	credential string
	renew      string
	match      func(message) bool
}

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
		// Alibaba Cloud sometimes reports its code as the quoted name of a bad parameter.
		{"the Alibaba Cloud STS token", "run `aliyun sts AssumeRole`",
			contains(`\b(Invalid)?SecurityToken\.Expired\b`, `\bSecurityTokenExpired\b`)},
		{"the Open Telekom Cloud or Huawei Cloud token", "run `openstack token issue`",
			says(`The token must be updated`, `APIGW\.0307\b`)},
		{"the vSphere session", "run again, with the provider's vim_keep_alive set below the server's session timeout",
			says(`The session is not authenticated`)},
		{"the Argo CD session", "run `argocd relogin`", says(`invalid session: .{0,40}token (is|has) expired`)},
		{
			"the Kubernetes token has probably",
			"let the provider fetch its own with an exec block " +
				"(`aws eks get-token`, `gke-gcloud-auth-plugin`, `kubelogin get-token`)",
			kubernetesRejected,
		},
		{"the http backend's credentials have probably", "put new ones in TF_HTTP_PASSWORD", says(
			// The http backend drops the server's answer and keeps only the 401.
			`HTTP remote state endpoint requires auth`,
			`(saving|persist|upload) state: HTTP error: 401\b`, `state lock .*Unexpected HTTP response code 401\b`,
		)},
		{"the Databricks token", "run `databricks auth login`", plainlyExpiredIn("databricks")},
		{"the Azure login", "run `az login`", plainlyExpiredIn("azurerm", "azuread", "azapi")},
		{"the Google credentials", "run `gcloud auth application-default login`",
			plainlyExpiredIn("google", "google-beta")},
		{"a token or session", "sign in again", plainlyExpired},
	}
})

// Microsoft Entra ID gives each refusal a documented code, and the code decides. The words around it
// do not: the Azure CLI ends nearly every refusal by advising `az login`, and an unknown application
// or a wrong secret comes with a 401.
var (
	entraCode = lazy.Regexp(`\bAADSTS(\d+)\b`)

	// The assertion from another identity provider, such as a CI system, has run out.
	entraFederationExpired = []string{"700024", "500133"}
	// The sign-in has run out, or was revoked.
	entraLoginExpired = []string{
		"50078", "50089", "50132", "50133", "50173", "70008", "70043", "70044", "90086", "700081", "700082", "700084",
	}
	// A token or session is refused for one of several reasons, of which age is one.
	entraMayHaveExpired = []string{"50013", "50027", "50058", "50076", "50085", "50139", "70000", "81010", "700020"}
)

// hasEntraCode matches an error that has one of the codes.
func hasEntraCode(codes []string) func(message) bool {
	return func(m message) bool {
		return slices.ContainsFunc(entraCode().FindAllStringSubmatch(m.prose, -1), func(found []string) bool {
			return slices.Contains(codes, found[1])
		})
	}
}

// entraRulesOutExpiry reports whether the error has a code, and only for causes that a new sign-in leaves as they are.
func entraRulesOutExpiry(m message) bool {
	return entraCode().MatchString(m.prose) &&
		!hasEntraCode(slices.Concat(entraFederationExpired, entraLoginExpired, entraMayHaveExpired))(m)
}

// A Kubernetes API server answers 401 without a reason. That is how an expired EKS or GKE token
// looks, so it counts as expiry, although a token that never worked looks the same.
var (
	// client-go's and kubectl's own words for a 401.
	clientGoText = lazy.Regexp(`the server has asked for the client to provide credentials`,
		`You must be logged in to the server`)

	// The API's status message is this one word; followed by more of a sentence it is someone else's.
	unauthorizedWord = lazy.Regexp(`(?:^|[\s("])Unauthorized(?:$|[;,:)"]|\.(?:\s|$)| [^a-z])`)
	// client-go never prints the status code, so that is a chart repository's or another server's.
	httpStatusLine = lazy.Regexp(`\b401\W{1,3}Unauthorized`, `(?i)(status|code|http)\W{1,3}401\b`)

	// Helm hides a 401 that comes while it lists the server's APIs, and then misses kinds that every
	// cluster serves.
	discoveryFailed = contains(
		`no matches for kind "(ConfigMap|Secret|Service|ServiceAccount|Pod|Namespace|PersistentVolumeClaim)"`+
			` in version "v1"`,
		`no matches for kind "(Deployment|StatefulSet|DaemonSet)" in version "apps/v1"`,
		`no matches for kind "Job" in version "batch/v1"`,
		`no matches for kind "(Cluster)?Role(Binding)?" in version "rbac\.authorization\.k8s\.io/v1"`,
	)

	// Without an address, only these show that the word came from Kubernetes.
	kubernetesContext = lazy.Regexp(
		`^Unauthorized$`, `(?i)\b(kubernetes|kubectl|helm)\b`, `not accepted by the API server`,
		`^Error waiting for deletion\b`,
		`(?i)^Failed to (create|read|update|delete|patch) `+
			`(config ?map|secret|deployment|daemon ?set|stateful ?set|`+
			`service|(cron ?)?job|pod|namespace|ingress|(cluster ?)?role|persistent ?volume)`,
		`(query: failed to query with labels|create: failed to create|update: failed to update|`+
			`list: failed to list|get: failed to get)`,
		`(?i)(upgrade|installation) failed|uninstallation completed|hooks? failed|`+
			`failed (pre|post)-install|due to atomic being set|rolling back the release`,
		`cannot patch .* with kind|failed to create resource|could not get information about the resource|`+
			`could not get (apiVersions|server version)`,
	)
)

func kubernetesRejected(m message) bool {
	if clientGoText().MatchString(m.prose) || m.kind == helmRelease && discoveryFailed(m) {
		return true
	}
	if !unauthorizedWord().MatchString(m.prose) || httpStatusLine().MatchString(m.prose) {
		return false
	}
	return TalksToKubernetes(m.provider()) || m.ofBackend() ||
		m.address == "" && kubernetesContext().MatchString(m.prose)
}

const (
	// otherTokens do not sign the caller in.
	otherTokens = `\b(page|pagination|next|continue|continuation|change|sync|lock|lease|idempotency|join|bootstrap|` +
		`registration|enrollment|invitation|invite|activation|verification|reset|license|upload|csrf|wrapping)` +
		` ?(token|session)\b`
	missingPermission = `not authorized to perform|\bis forbidden: |already exists|does not have (\w+ )?permission`
)

var (
	// Only what a login hands out counts. Keys, passwords and secrets that expire need a person.
	plainExpiry = says(
		`(^|[\s"'(:>]|message=)((access|auth|id|refresh|session)?_?token|session|credentials?|jwt|ticket|login)`+
			`( (is|are|was|has|have|had|been|already|now))* expired($|[\s.,;:!)"'<])`,
		`(^|[:."'(] ?|due to (an )?|with (an )?)expired `+
			`((access|auth\w*|bearer|session|security|refresh|oauth2?|id|jwt|sts) )?`+
			`(token|session|credentials|jwt)($|[\s.,;:!)"'<])`,
		errorCode(`token_?expired(Error|Exception)?|expired_token|session_?expired|`+
			`(io\.jsonwebtoken\.)?ExpiredJwtException|AuthFailure\.TokenExpired`),
		// The token goes by the name of its header.
		`\bX-[\w-]*(token|session) (is|has) expired`,
		// Some servers will not say which.
		`\b(token|session) (is |was )?(either )?(invalid|not valid|revoked),? or (has |is )?expired`,
		`\b(invalid or expired|expired or invalid) (\w+ )?(token|session)\b`,
	)

	// Reasons to doubt plain wording. A vendor's own code outranks them.
	notSurelyExpired = says(
		// The server is only listing what may be wrong.
		`(incorrect|missing|malformed|wrong|not found),? or (\w+ ){0,4}expired`,
		`expired,? or (\w+ ){0,3}(incorrect|missing|malformed|wrong|not)\b`,
		`\b(if|whether|unless|ensure|may|might|could|possibly|make sure) (\w+ ){0,6}expired`,
		otherTokens, missingPermission,
	)
)

// plainlyExpired is the catalogue's last resort, for the vendors that it does not list.
func plainlyExpired(m message) bool {
	return plainExpiry(m) && !notSurelyExpired(m)
}

// plainlyExpiredIn lets the address choose the advice where the wording does not.
func plainlyExpiredIn(providers ...string) func(message) bool {
	return func(m message) bool { return slices.Contains(providers, m.provider()) && plainlyExpired(m) }
}
