package rules

import (
	"regexp"
	"slices"
)

// The names of the built-in rules, as they appear in verdicts and in TFMEND_SKIP.
const (
	NullIdentity         = "null-identity"
	IdentityChanged      = "identity-changed"
	CredentialExpiry     = "credential-expiry"
	FailedUpdate         = "failed-update"
	StateNotSaved        = "state-not-saved"
	HelmPending          = "helm-pending"
	DefaultSecret        = "default-secret"
	ProviderUnconfigured = "provider-unconfigured"

	// Unknown is the verdict on an error that no rule recognises.
	Unknown = "unknown"
)

// Diagnostic is one error that Terraform reported.
type Diagnostic struct {
	Summary, Detail string
	// Address is the resource instance, or provider["…"] as Terraform prints it, or empty.
	Address string
}

// Verdict is what the rules make of one error.
type Verdict struct {
	Rule    string `json:"rule"`
	Address string `json:"address"`
	Retry   bool   `json:"retry"`
	// Advice never quotes the error, whose text may hold a secret.
	Advice string `json:"advice"`
}

// Custom is a team's own rule: an error that matches may be retried. Match sees the
// summary and the detail on one line, with each run of white space reduced to one space.
type Custom struct {
	Name  string
	Match *regexp.Regexp
}

// Set is the rules in force. The zero value is every built-in rule.
type Set struct {
	Skip   []string // rule names, or "all"
	Custom []Custom
}

// On reports whether the named rule is in force.
func (s Set) On(rule string) bool {
	return !slices.Contains(s.Skip, rule) && !slices.Contains(s.Skip, "all")
}

// Classify gives the verdict on one error. Most built-in rules come before a team's.
func (s Set) Classify(d Diagnostic) Verdict {
	return s.verdictOn(normalise(d))
}

// ClassifyAll gives one verdict for each error of a run. If the run could not save its state, none
// says Retry, because a second apply would fork the state.
func (s Set) ClassifyAll(ds []Diagnostic) []Verdict {
	return s.judgeEach(ds, func(_ message, v Verdict) Verdict { return v })
}

// judgeEach is [Set.ClassifyAll], with each verdict passed through settle first.
func (s Set) judgeEach(ds []Diagnostic, settle func(message, Verdict) Verdict) []Verdict {
	verdicts := make([]Verdict, len(ds))
	unsaved := false
	for i, d := range ds {
		m := normalise(d)
		verdicts[i] = settle(m, s.verdictOn(m))
		unsaved = unsaved || m.stateNotSaved()
	}
	for i := range verdicts {
		if v := &verdicts[i]; unsaved && v.Retry {
			v.Retry = false
			v.Advice += "; but first recover the state that this run could not save"
		}
	}
	return verdicts
}

func (s Set) verdictOn(m message) Verdict {
	builtIn := Verdict{Rule: Unknown, Address: m.address}
	for _, rule := range table {
		if rule.judge == nil {
			continue
		}
		v, ok := rule.judge(m, s)
		if !ok {
			continue
		}
		if s.On(v.Rule) {
			v.Address = m.address
			builtIn = v
		}
		if rule.final || s.On(v.Rule) && !rule.yields {
			return builtIn
		}
		break
	}
	for _, c := range s.Custom {
		if s.On(c.Name) && c.Match.MatchString(m.text) {
			return Verdict{
				Rule: c.Name, Address: m.address, Retry: true,
				Advice: "a rule in .tfmend.hcl allows a retry of this error",
			}
		}
	}
	return builtIn
}
