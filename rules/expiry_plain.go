package rules

import (
	"slices"
	"strings"
)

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
func (m message) plainlyExpired() bool {
	return plainExpiry(m) && !notSurelyExpired(m)
}

// plainlyExpiredIn lets the address choose the advice where the wording does not.
func plainlyExpiredIn(providers ...string) func(message) bool {
	return func(m message) bool {
		provider, _, _ := strings.Cut(m.kind, "_")
		return slices.Contains(providers, provider) && m.plainlyExpired()
	}
}
