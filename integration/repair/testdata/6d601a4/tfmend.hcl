skip            = ["null-identity", "state-not-saved", "helm-pending", "identity-changed", "default-secret", "provider-unconfigured", "credential-expiry", "failed-update"]
replace_tainted = ["terraform_data"]

rule "busy" {
  match = "the build server is (busy|full)"
}
