package rules

import "testing"

func TestAzureAndGoogleCodes(t *testing.T) {
	// The words around a code, as the Azure CLI and the provider's own client print them.
	entra := func(code string) []string {
		return []string{
			"running Azure CLI: exit status 1: ERROR: AADSTS" + code + ": Refused. To re-authenticate, please run: az login",
			`clientCredentialsToken: received HTTP status 401 with response: {"error_description":"AADSTS` + code + `: No."}`,
		}
	}
	const (
		oauth   = `oauth2: cannot fetch token: 400 Bad Request Response: {"error":"invalid_grant","error_description":`
		refused = "googleapi: Error 401: Request had invalid authentication credentials. Details: "
	)
	for rule, groups := range map[string][][]string{
		CredentialExpiry: {entra("50089"), entra("70043"), entra("700082"), entra("700024"), {
			`StatusCode=401 Code="Unauthorized" Message="Error validating token: IDX10223"`,
			"AuthenticationFailed: Signed expiry time [Tue, 01 Jan 2030] must be after signed start time [Wed, 02 Jan 2030]",
			`auth: "invalid_grant" "Bad Request"`,
			`oauth2: "invalid_grant" "Refresh token has expired"`,
			refused + `[{"reason": "ACCESS_TOKEN_EXPIRED"}]`,
		}},
		CredentialSuspected: {entra("50013"), entra("50076"), entra("70000"), {
			`oauth2/google: status code 401: Unable to retrieve Identity Pool subject token`,
			`oauth2/google: invalid response when retrieving subject token: 403`,
		}},
		Unknown: {
			// An unknown account, tenant or application; a disabled one; a policy; a wrong or expired secret.
			entra("50034"), entra("90002"), entra("700016"), entra("50057"), entra("53003"), entra("700213"),
			entra("50126"), entra("7000215"), entra("7000222"), entra("50055"), {
				"unexpected status 401 with error: InvalidAuthenticationTokenTenant: The access token is from the wrong issuer",
				"unexpected status 401 with error: InvalidAuthenticationTokenAudience: Wrong audience",
				`StatusCode=401 Code="Unauthorized" Message="AKV10032: Invalid issuer."`,
				`Status=400 Code="Request_BadRequest" Message="The credential start date is invalid."`,
				oauth + `"Invalid grant: account not found"}`,
				oauth + `"Invalid email or User ID"}`,
				oauth + `"The audience in ID Token [a] does not match the expected audience."}`,
				`oauth2: "invalid_grant" "Account has been deleted"`,
				`oauth2: cannot fetch token: 401 Unauthorized Response: {"error": "deleted_client"}`,
				refused + `[{"reason": "ACCOUNT_STATE_INVALID"}]`,
				`googleapi: Error 401: Request is missing required authentication credential. [{"reason": "CREDENTIALS_MISSING"}]`,
				"googleapi: Error 400: API key not valid. Please pass a valid API key., badRequest",
				"401 Unauthorized: invalid API key",
				`status 401: {"message": "Incorrect api_key provided"}`,
			},
		},
	} {
		for _, texts := range groups {
			for _, text := range texts {
				wantVerdict(t, rule, rule == CredentialExpiry, errorAt("acme_thing.a", text), errorAt("", text))
			}
		}
	}
}
