package rules

import (
	"slices"
	"strings"

	"tfmend/internal/lazy"
	"tfmend/internal/tfplan"
)

// credentialSuspected is the rule for an error that only may be an expiry. Its text allows no retry; the
// rest of the run can, in [Set.ClassifyRun].
var credentialSuspected = Rule{
	Name: CredentialSuspected, Asks: Renewal | Recheck, Cause: "credentials that worked earlier were refused",
	match: suspected, overridable: true,
	advice: advise("the credentials were refused, so they have expired or are wrong; " +
		"tfmend takes that for an expiry if they worked earlier and TFMEND_REFRESH_COMMAND is set"),
}

// suspected reports whether the error may be an expiry, though it does not say so.
func suspected(m message) bool {
	if expired(m) || m.relayed || renewalCannotHelp(m) {
		return false
	}
	if ofRegistry(m) {
		return registryLoginRefused(m)
	}
	if refusalHidden(m) || hasEntraCode(entraMayHaveExpired)(m) {
		return true
	}
	// This rule allows no retry without proof from the run, so it can risk reading more of
	// the error than the others do.
	m.prose = spellOutCodes(withoutNames(m.text, isSentence))
	refused := status401().MatchString(m.prose) || credentialRefused(m) || signInFailed(m) ||
		saysUnauthorized(m) && !lacksPermission(m)
	return refused && !notTheCallers(m)
}

// A 401 counts as an HTTP status only if it stands apart from other digits, and next to a word such as "status".
var status401 = lazy.Regexp(
	`(?i)(status|code|http(/[\d.]+)?|error|response|returned|got|received|with|was|failed)\W{0,4}401(\W|$)`,
	`(?i)(^|[\s(\["'])401\W{0,4}(un-?auth|not ?auth|auth|invalid|access|permission|requires|client error|\{|\[)`,
	`(^|[:)] )401([:,]|\.?$| [A-Z(-])`, `[\[(]401[\])]`,
)

const (
	// credentialNoun is what a sign-in hands out.
	credentialNoun = `(token|session( ?id| key)?|credentials?|jwt|ticket|bearer|authentication|authorization header)`
	fewWords       = `([\w'-]+ ){0,4}`
)

var (
	credentialRefused = says(
		// The server calls the credential bad.
		`\b(invalid|bad|unknown|unrecognized|revoked|stale|inactive|expired) ([\w/-]+ ){0,2}`+credentialNoun+`\b`,
		`\b`+credentialNoun+`,? `+fewWords+`(invalid|not valid|no longer valid|revoked|not active|inactive|expired?)`+
			`($|[^\w ]| \W| (or|and|for|at|on|since|any ?more|please|error|exception)\b)`,
		`\b(session|token) ((is|has|was|been) )*(timed out|timeout$|terminated|ended|too old|rejected)`,
		`\bsession (id )?((is|was) )?(not found|does not exist|doesn't exist)`,
		`(not able to|unable to|could not|cannot|failed to) (\w+ly )?(validate|verify) `+
			fewWords+`(credentials|token|jwt)\b`,
		// It does not know who is calling.
		`\b(un|not )authenticated\b`, `\bauth(entication)? (is |has )?(failed|failure|required|error|needed)`,
		`\b(failed|unable) to authenticate`, `\b(requires|missing) authentication`, `\bnot (logged|signed) in\b`,
		// It asks for a new sign-in.
		`\b(log|sign) ?in again\b`, `\bre-?(log ?in|authenticate)\b`, `\blog ?in (is )?required`,
		// Some vendors have words of their own for that.
		`\bunrecognized client\b`, `\binvalid (access key id|grant)\b`, `Access Key Id you provided does not exist`,
		`\bACL (token )?not found\b`, `Access denied for user .*\(using password: YES\)`,
	)

	// A program or an exchange that should give a new credential has failed, as it does when its own has run out.
	signInFailed = says(
		`getting credentials: exec: (executable \S+ failed|exit status)`, `error executing access token command`,
		`error in credential[_ ]process`, `\b(az|gcloud auth|aws sso|vault|tsh) login\b`,
		`\b(failed to|unable to|could not|cannot|error) (refresh|renew)(ing)? (the |an? )?(\w+ )?(token|session)`,
		`retriev(e|ing) (Identity Pool )?subject token`,
	)

	// S3 answers a HEAD without a body, and so without its reason. The AWS provider drops the
	// answer altogether, both as it waits for a new bucket and as it reads one.
	refusalHidden = says(
		`S3: Head(Object|Bucket),.* StatusCode: 400\b`, `\bS3\b.*BadRequest: Bad Request status code: 400`,
		`^Error (loading|refreshing) state: BadRequest: Bad Request`,
		`(waiting for|reading) S3 Bucket \(\)( create)?: empty result`,
	)

	// A chart's or an image's registry hands out short-lived logins too.
	registryLoginRefused = says(
		`log ?in to OCI registry.*(\b40[13]\b|no basic auth credentials)`, `authorization token has expired`,
	)

	// The word means a 401, unless something else speaks of permissions.
	saysUnauthorized = says(`(^|[\s("':])unauthori[sz]ed( (error|exception|access|request))?($|[;,:.)"'\]]| [^a-z])`)
	lacksPermission  = says(`\b403\b`, `\bpermissions?\b`, `\bforbidden\b`)

	// The refusal is of something other than the caller's sign-in, or of a secret that only a person can replace.
	notTheCallers = says(
		otherTokens, missingPermission,
		`\b(invalid|unauthorized)[ _]client($|[^ ])`, `\b(invalid|incorrect|wrong) (client secret|username|password)`,
		// A credential that the configuration manages was given a bad date.
		`\b(start|end|expiry|expiration) (date|time) is (invalid|not valid)`,
	)
)

// answeredBy returns the providers, named as by [serviceOf], that read or changed something without
// an error. It holds "" too if there is any, for the errors that have no address.
func answeredBy(p *tfplan.Progress, errs []Diagnostic) map[string]bool {
	// Progress records only the start of a read. The read has succeeded if it gave no
	// error, or if the apply phase began.
	failed := map[string]bool{}
	for _, d := range errs {
		failed[d.Address] = !p.Began()
	}
	answered := slices.DeleteFunc(p.Reads(), func(address string) bool {
		return failed[address] || failed[""]
	})
	for _, address := range p.Addresses() {
		if s := p.Steps(address); s.Created || s.Updated || s.Deleted > 0 {
			answered = append(answered, address)
		}
	}
	providers := map[string]bool{}
	for _, address := range answered {
		if service := serviceOf(address); !WorksLocally(service) {
			providers[service], providers[""] = true, true
		}
	}
	return providers
}

// serviceOf names the service that a resource or a provider signs in to.
func serviceOf(address string) string {
	provider, _, _ := strings.Cut(strings.TrimSuffix(kindOfAddress(address), "-beta"), "_")
	if TalksToKubernetes(provider) {
		return "kubernetes"
	}
	return provider
}
