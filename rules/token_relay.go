package rules

// TokenRelay is the rule under which the token of a Kubernetes provider is renewed while that provider runs.
const TokenRelay = "token-relay"

// tokenRelay has no error of its own to recognise: where it works, Terraform prints none.
var tokenRelay = Rule{Name: TokenRelay}
