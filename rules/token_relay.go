package rules

// tokenRelay is the rule under which the token of a Kubernetes provider is renewed while that provider runs.
// It has no error of its own to recognise: where it works, Terraform prints none.
var tokenRelay = Rule{Name: TokenRelay}

// TokenRefused is the error that a provider should have given for a 401 that the relay passed on.
func TokenRefused(source string) Diagnostic {
	return Diagnostic{
		Summary: "The cluster refused the token", Detail: "the server has asked for the client to provide credentials",
		Address: `provider["` + source + `"]`,
	}
}
