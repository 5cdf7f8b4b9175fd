package rules

import (
	"time"

	"tfmend/internal/tfplan"
)

// The names of the built-in rules, as they appear in verdicts and in TFMEND_SKIP.
const (
	CredentialExpiry     = "credential-expiry"
	CredentialSuspected  = "credential-suspected"
	DefaultSecret        = "default-secret"
	FailedUpdate         = "failed-update"
	FlakyDownload        = "flaky-download"
	HelmNameInUse        = "helm-name-in-use"
	HelmPending          = "helm-pending"
	HelmStalePassword    = "helm-stale-password"
	IdentityChanged      = "identity-changed"
	MissingIdentity      = "missing-identity"
	NullIdentity         = "null-identity"
	PluginCache          = "plugin-cache"
	ProviderUnconfigured = "provider-unconfigured"
	StateLocked          = "state-locked"
	StateNotSaved        = "state-not-saved"
	TokenRelay           = "token-relay"
	TransientNetwork     = "transient-network"
	UndecodableIdentity  = "undecodable-identity"

	// Unknown is the verdict on an error that no rule recognises.
	Unknown = "unknown"
)

// Rule is one known failure, with all the words that tfmend says about it.
type Rule struct {
	Name string
	// Asks is what must be done about the rule's errors, besides retrying.
	Asks Need
	// Cause says in a few words why an attempt is retried. If it is empty, the
	// verdict's advice says so instead.
	Cause string
	// Edit describes the rule's edit of the state, after the address.
	Edit string
	// Action names that edit in one word, for the record.
	Action string
	// Pause is how long to wait before the retry.
	Pause time.Duration

	// match recognises the rule's errors. It is nil if the text of one error cannot show the failure.
	match func(message) bool
	// advice says what to do about an error that matched.
	advice func(message) string
	// retry reports whether that error may be retried. If it is nil, none may.
	retry func(message) bool
	// applies reports whether the verdict holds in the run that had the error. If not, the error is
	// unknown. It is nil if the error's text is enough.
	applies func(Run) bool
	// final marks errors that no team's rule may retry, even with this rule skipped.
	final bool
	// overridable marks a rule that is less sure or less useful than a team's rule for the same error.
	overridable bool
}

// always is the retry of a rule that may retry each of its errors.
func always(message) bool { return true }

// advise is the advice of a rule that says the same about each of its errors.
func advise(text string) func(message) string { return func(message) string { return text } }

// Need is something that a verdict asks of the recovery. Needs combine with |.
type Need uint

const (
	// Renewal asks that the refresh command be run before the retry.
	Renewal Need = 1 << iota
	// Recheck asks that the run's results be checked, because its credentials were dead: its reports of
	// missing objects prove nothing, and its tainted creates may be whole.
	Recheck
	// Repair asks that the rule edit the state, without which a retry is pointless.
	Repair
	// Untaint asks that the object be kept, since it is whole though its create failed.
	Untaint
	// Staging asks that the cluster behind the provider be applied first.
	Staging
	// Rerun asks that a saved plan be applied as it is, since Terraform could not load a provider.
	Rerun
)

// Edit is one change that a rule made to a state.
type Edit struct {
	Rule    string `json:"rule"`
	Address string `json:"address"`
}

// Run is what is known of a run, apart from its errors.
type Run struct {
	// Renewable is set if there is a refresh command.
	Renewable bool
	// Earlier is set if the credentials worked before the run: for its saved plan, or in an earlier attempt.
	Earlier bool
	// Progress is what the run did.
	Progress *tfplan.Progress
	// StateRead is set if the state was read just before the run, so that the backend's credentials worked.
	StateRead bool
	// PluginCache is set if a plugin cache is configured.
	PluginCache bool
	// Providers returns the version of each provider in the lock file, by source address. It may be nil.
	Providers func() map[string]string
}
