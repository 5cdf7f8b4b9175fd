package rules

import (
	"time"

	"tfmend/internal/lazy"
)

// lookalike matches errors that speak of expiry or of a 401, yet would fail again with new credentials.
var lookalike = says(
	// A wrong clock.
	`Signature (expired|not yet current): `, `RequestTimeTooSkewed`, `Request has expired\. (Timestamp|Expires)`,
	`clock skew (detected|too great)|not within (the )?allowed clock skew`,
	`token (is not valid yet|used before issued)`,
	`JWT.{0,80}reasonable timeframe`,
	// Certificates, and secrets that only a person can replace.
	`x509: certificate`, `tls: (expired|bad) certificate`, `certificate (has |is )?expired`,
	`(client secret|password|api key|access key)s? (\w+ ){0,2}expired`,
	// A wrong key.
	`SignatureDoesNotMatch|Invalid JWT Signature|ACCESS_TOKEN_TYPE_UNSUPPORTED`,
	`(invalid|incorrect|wrong) api[ _-]?key|api[ _-]?key (is )?(not valid|invalid)|API_KEY_[A-Z]+`,
	// Google: no such account, or no credentials at all.
	`grant: account not found|Account has been deleted|Invalid email or User ID|\b(deleted|disabled)_client\b`,
	`ACCOUNT_STATE_INVALID|CREDENTIALS_MISSING`,
	// A live token that is meant for another tenant or service.
	`InvalidAuthenticationToken(Tenant|Audience)|\bAKV10032\b|does not match the expected audience`,
	// The credential is one that the server itself uses, or the refusal comes from behind it.
	`Code: 5\d\d\. Errors:`, `admission webhook|failed calling webhook`,
)

// ofRegistry matches errors from registries of images, charts, modules and providers, whose logins are not the
// provider's.
var ofRegistry = says(
	`(pull|push)(ing)? (\w+ )?image|ErrImagePull|ImagePullBackOff|Error response from daemon|pull access denied`,
	`OCI registry|oci://|registry login|failed to (fetch (anonymous|oauth) token|authorize:)|`+
		`denied: Your authorization token`,
	`(download|locat)(e|ing)? chart|valid chart repository|/index\.yaml|failed to fetch \S+\.tgz`,
	downloadHeading,
)

func (m message) renewalCannotHelp() bool {
	return lookalike(m) || m.entraRulesOutExpiry() || m.beforeValidity()
}

// Azure words "too late" and "too early" alike, and only the times tell a wrong clock from expiry.
var (
	assertionTimes = lazy.Regexp(`Current time: (\S+Z), assertion valid from (\S+Z)`)
	signatureTimes = lazy.Regexp(`Start \[([^\]]+)\] - (?:Key )?Expiry \[[^\]]*\] - Current \[([^\]]+)\]`)
)

func (m message) beforeValidity() bool {
	if t := assertionTimes().FindStringSubmatch(m.text); t != nil {
		return printedEarlier(time.RFC3339, t[1], t[2])
	}
	if t := signatureTimes().FindStringSubmatch(m.text); t != nil {
		return printedEarlier(time.RFC1123, t[2], t[1])
	}
	return false
}

func printedEarlier(layout, a, b string) bool {
	// In UTC, so that the zone database is not read.
	first, errFirst := time.ParseInLocation(layout, a, time.UTC)
	second, errSecond := time.ParseInLocation(layout, b, time.UTC)
	return errFirst == nil && errSecond == nil && first.Before(second)
}
