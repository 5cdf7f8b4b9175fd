package rules

import (
	"strings"

	"tfmend/internal/addr"
	"tfmend/internal/lazy"
)

// message is a diagnostic in the one form that rules match against, so that no rule has to know how
// Terraform wrapped it or where a provider ended the summary and began the detail.
type message struct {
	address string
	kind    string // the resource's type, or the provider's name; empty without an address
	managed bool   // the address is that of a managed resource

	text  string // summary and detail on one line
	prose string // text without what a user chose: names, quoted values, a lock's description
	// relayed marks text written by a provisioner's command or by the configuration's author,
	// which can say anything.
	relayed bool
}

func normalise(d Diagnostic) message {
	m := message{address: d.Address, text: strings.Join(strings.Fields(d.Summary+" "+d.Detail), " ")}
	m.kind, m.managed = kindOfAddress(d.Address)
	m.prose = withoutNames(m.text, isOAuthRefusal)
	m.relayed = relayedText().MatchString(m.text)
	return m
}

var relayedText = lazy.Regexp(
	`^\S+ provisioner error`, `\((local|remote)-exec\):`, `^Error running command '`, `^error executing "`,
	`^[\w ]{0,30}(pre|post)condition failed`, `^(Check block|Test) assertion failed`,
	`^Invalid (value for|default value|function argument|index|for_each|count|Attribute Value)`,
	`^(Error in function call|Unsupported (argument|attribute|block)|Reference to undeclared)`,
	`^Provider produced (inconsistent|invalid)`, `^expected \S+ to `,
	`This was checked by the validation rule`,
)

// kindOfAddress returns the resource's type, or for a provider's address its name.
func kindOfAddress(address string) (kind string, managed bool) {
	if p, _, ok := addr.ParseProvider(address); ok {
		return p.Type, false
	}
	return addr.Type(address), addr.Managed(address)
}

// ofKubernetes reports whether the address belongs to a provider that talks to a Kubernetes API.
func (m message) ofKubernetes() bool {
	provider, _, _ := strings.Cut(m.kind, "_")
	return TalksToKubernetes(provider)
}

var backendText = lazy.Regexp(
	`(?i)^(error|failed|unable) (\w+ ){0,4}(states?|workspaces|backend)\b`,
	`^Failed to initialize kubernetes configuration`,
)

// ofBackend reports whether the error is Terraform's own, about reaching a state.
func (m message) ofBackend() bool {
	return (m.address == "" || m.kind == "terraform_remote_state") && backendText().MatchString(m.text)
}
