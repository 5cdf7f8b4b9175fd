package rules

// table holds the built-in rules. They are asked in order, and the first to
// recognise an error decides it. Rules that forbid a retry come before those
// about credentials, since their errors often quote an expired token as well.
var table = []*Rule{
	&nullIdentity,
	&undecodableIdentity,
	&stateNotSaved,
	&stateLocked,
	&helmPending,
	&helmNameInUse,
	&identityChanged,
	&missingIdentity,
	&defaultSecret,
	&pluginCache,
	&flakyDownload,
	&providerUnconfigured,
	&credentialExpiry,
	&credentialSuspected,
	&helmStalePassword,
	&transientNetwork,
	&failedUpdate,
	&tokenRelay,
}

// firstMatch returns the rule that recognises an error, or nil. None trusts text that Terraform only relays.
func firstMatch(m message) *Rule {
	for _, r := range table {
		if !m.relayed && r.match != nil && r.match(m) {
			return r
		}
	}
	return nil
}

// Named returns the rule of this name. Any name that is not built in is taken for that of a team's rule.
func Named(name string) Rule {
	if r, found := builtIn(name); found {
		return r
	}
	return Rule{Name: name, Asks: Renewal, Cause: "the error matches the team's rule " + name}
}

func builtIn(name string) (Rule, bool) {
	for _, r := range append([]*Rule{{Name: Unknown}, &cannotKeep}, table...) {
		if r.Name == name {
			return *r, true
		}
	}
	return Rule{}, false
}

// Names lists the built-in rules.
func Names() []string {
	var names []string
	for _, r := range table {
		names = append(names, r.Name)
	}
	return names
}
