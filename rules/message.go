package rules

import (
	"regexp"
	"strings"

	"tfmend/internal/addr"
	"tfmend/internal/lazy"
)

// Diagnostic is one error that Terraform reported.
type Diagnostic struct {
	Summary, Detail string
	// Address is the resource instance, or provider["…"] as Terraform prints it, or empty.
	Address string
}

// message is a diagnostic in the one form that rules match against, so that no rule has to know how
// Terraform wrapped it or where a provider ended the summary and began the detail.
type message struct {
	address string
	kind    string // the resource's type, or the provider's name; empty without an address

	text  string // summary and detail on one line
	prose string // text without what a user chose: names, quoted values, a lock's description
	// relayed marks text written by a provisioner's command or by the configuration's author,
	// which can say anything.
	relayed bool
}

func normalise(d Diagnostic) message {
	m := message{address: d.Address, text: strings.Join(strings.Fields(d.Summary+" "+d.Detail), " ")}
	m.kind = kindOfAddress(d.Address)
	m.prose = withoutNames(m.text, isOAuthRefusal)
	m.relayed = isRelayed(m)
	return m
}

var isRelayed = contains(
	`^\S+ provisioner error`, `\((local|remote)-exec\):`, `^Error running command '`, `^error executing "`,
	`^[\w ]{0,30}(pre|post)condition failed`, `^(Check block|Test) assertion failed`,
	`^Invalid (value for|default value|function argument|index|for_each|count|Attribute Value)`,
	`^(Error in function call|Unsupported (argument|attribute|block)|Reference to undeclared)`,
	`^Provider produced (inconsistent|invalid)`, `^expected \S+ to `,
	`This was checked by the validation rule`,
)

// kindOfAddress returns the resource's type, or for a provider's address its name.
func kindOfAddress(address string) string {
	if p, _, ok := addr.ParseProvider(address); ok {
		return p.Type
	}
	return addr.Type(address)
}

// capture returns the first group of a pattern's match in the text, or "".
func (m message) capture(re *regexp.Regexp) string {
	if found := re.FindStringSubmatch(m.text); found != nil {
		return found[1]
	}
	return ""
}

// provider returns the provider's name in the address, as in "helm".
func (m message) provider() string {
	name, _, _ := strings.Cut(m.kind, "_")
	return name
}

var namesBackend = contains(
	`(?i)^(error|failed|unable) (\w+ ){0,4}(states?|workspaces|backend)\b`,
	`^Failed to initialize kubernetes configuration`,
)

// ofBackend reports whether the error is Terraform's own, about reaching a state.
func (m message) ofBackend() bool {
	return (m.address == "" || m.kind == "terraform_remote_state") && namesBackend(m)
}

// beforeLockInfo leaves out the description of a lock, whose names could be taken for an error's words.
func (m message) beforeLockInfo() message {
	cause, _, _ := strings.Cut(m.text, "Lock Info:")
	return normalise(Diagnostic{Summary: cause})
}

// says matches an error whose prose holds any of the patterns, in any case.
func says(patterns ...string) func(message) bool {
	for i, p := range patterns {
		patterns[i] = "(?i)" + p
	}
	re := lazy.Regexp(patterns...)
	return func(m message) bool { return re().MatchString(m.prose) }
}

// contains matches an error whose whole text, names included, holds any of the patterns as they are written.
func contains(patterns ...string) func(message) bool {
	re := lazy.Regexp(patterns...)
	return func(m message) bool { return re().MatchString(m.text) }
}

// errorCode matches one of the codes where an SDK prints a code, and not as part of a name or path.
func errorCode(codes string) string {
	return `(?:^|[\s("'>\[=:])(?:` + codes + `)(?:[:)"'<\]]|$)|(?:code|reason|error)[:=] ?(?:` + codes + `)(?:[\s,;]|$)`
}

// httpStatus matches one of the codes where a client reports an answer's status, and not in a version or a port.
func httpStatus(codes string) string {
	return `(code|error|status|HTTP):? (` + codes + `)\b|: (` + codes + `)( [a-z]|\.?$|\. )`
}
