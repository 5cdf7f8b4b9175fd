package rules

import "testing"

func TestDefaultSecretRetriesOnlyAManagedAccount(t *testing.T) {
	const wait, lookup = `Waiting for default secret of "ci/runner" to appear`, "Failed to discover the default service account token: "
	wantVerdict(t, DefaultSecret, true,
		errorAt("kubernetes_service_account.runner", wait),
		errorAt(`module.data.kubernetes_service_account_v1.runner["a"]`, wait),
	)
	wantVerdict(t, DefaultSecret, false,
		errorAt("", wait),
		errorAt("data.kubernetes_service_account.runner", wait),
		errorAt("data.kubernetes_service_account.runner", lookup+"none found"),
	)
	wantVerdict(t, CredentialExpiry, true, errorAt("data.kubernetes_service_account.runner", lookup+"Unauthorized"))
}
