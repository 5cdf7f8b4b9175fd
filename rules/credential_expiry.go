package rules

import (
	"slices"
	"time"

	"tfmend/internal/lazy"
	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
)

var credentialExpiry = Rule{
	Name: CredentialExpiry, Asks: Renewal | Recheck, Cause: "credentials expired",
	Edit: "its provider called it gone while the credentials were dead; put it back in the state", Action: "put-back",
	match: expired, retry: always, advice: expiryAdvice,
}

func expired(m message) bool { return expiryAdvice(m) != "" }

// expiryAdvice names the credential that the error shows to have expired, and how to renew it. It is "" if none has.
func expiryAdvice(m message) string {
	if m.relayed || renewalCannotHelp(m) || ofRegistry(m) {
		return ""
	}
	for _, v := range vendors() {
		if v.match(m) {
			return v.credential + " expired; " + v.renew +
				", or set TFMEND_REFRESH_COMMAND to a command that renews credentials"
		}
	}
	return ""
}

func renewalCannotHelp(m message) bool {
	return lookalike(m) || entraRulesOutExpiry(m) || notYetValid(m)
}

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
func ofRegistry(m message) bool { return ofImageOrChart(m) || ofDownload(m) }

var ofImageOrChart = says(
	`(pull|push)(ing)? (\w+ )?image|ErrImagePull|ImagePullBackOff|Error response from daemon|pull access denied`,
	`OCI registry|oci://|registry login|failed to (fetch (anonymous|oauth) token|authorize:)|`+
		`denied: Your authorization token`,
	`(download|locat)(e|ing)? chart|valid chart repository|/index\.yaml|failed to fetch \S+\.tgz`,
)

// Azure words "too late" and "too early" alike, and only the times tell a wrong clock from expiry.
var (
	assertionTimes = lazy.Regexp(`Current time: (\S+Z), assertion valid from (\S+Z)`)
	signatureTimes = lazy.Regexp(`Start \[([^\]]+)\] - (?:Key )?Expiry \[[^\]]*\] - Current \[([^\]]+)\]`)
)

func notYetValid(m message) bool {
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

// PutBack returns to s the objects of before that it lacks, if their provider takes
// a refused token for "not found". In a run with dead credentials, neither a
// refresh that misses such an object nor a delete that ends well proves it gone.
// approved and p are the run's changes, as far as they are known, and its progress.
func PutBack(s *tfstate.State, before *tfstate.State, approved []tfplan.Change, p *tfplan.Progress) []Edit {
	forgotten, imported := map[string]bool{}, map[string]bool{}
	for _, c := range approved {
		forgotten[c.Address] = forgotten[c.Address] || c.Action == tfplan.Forget
		imported[c.Address] = imported[c.Address] || c.Import
	}
	var edits []Edit
	for _, old := range before.Objects() {
		// A release of the same name may be on another cluster. It is the old one only if a move has
		// brought it to its address: if it was not there before, and was neither created nor imported.
		isOld := func(o *tfstate.Object) bool {
			return old.NamesSameObject(o) && (o.Address() == old.Address() ||
				!old.NamesSameObject(before.Find(o.Address())) &&
					!p.Steps(o.Address()).Creating && !imported[o.Address()])
		}
		if !TypeOf(old.Type()).GoneOn401 || forgotten[old.Address()] || slices.ContainsFunc(s.Objects(), isOld) {
			continue
		}
		s.PutBeside(old) // a create-before-destroy may have put another at its address
		edits = append(edits, Edit{CredentialExpiry, old.Address()})
	}
	return edits
}

// MayHideRefusal reports whether a refresh that does not find an object of this type may only have been
// refused. versions has those in the lock file, by source address.
func MayHideRefusal(resourceType string, versions map[string]string) bool {
	return TypeOf(resourceType).GoneOn401 && helm2Fault.in(versions) == ""
}

// TaintAgain taints objects that a resume kept, and that turned out not to be whole.
func TaintAgain(s *tfstate.State, addresses []string) (edits []Edit) {
	for _, address := range addresses {
		if o := s.Find(address); o != nil && !o.Tainted() {
			o.SetTainted(true)
			edits = append(edits, Edit{cannotKeep.Name, address})
		}
	}
	return edits
}

// cannotKeep has the words for that edit. It is not in the table, since it
// recognises no error and cannot be skipped.
var cannotKeep = Rule{
	Name: "tainted-create", Edit: "it could not be kept after all; tainted it again", Action: "tainted",
}
