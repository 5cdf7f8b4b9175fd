package relay

import "tfmend/wrapper/internal/config"

// This file holds what tfmend and the sidecar say to each other. tfmend sends a setup.
// From then on the sidecar sends messages, and tfmend answers those that want a token.

const sidecarName = "relay"

type setup struct {
	// Root and Env are the providers' working directory and environment.
	Root     string
	Env      config.Env
	Packages []Package
	// Logs is set if the user wants the providers' logs.
	Logs        bool
	OnlyWorking bool
}

// sockets is the value of TF_REATTACH_PROVIDERS, by source address.
type sockets map[string]reattach

type reattach struct {
	Protocol        string
	ProtocolVersion int
	Pid             int
	// Test keeps Terraform from shutting the provider down.
	Test bool
	Addr struct{ Network, String string }
}

type messageKind int

const (
	// ready has the Sockets, and as Text a private directory that goes with the sidecar.
	ready messageKind = iota
	wantsToken
	renewed
	notRenewed
	refusalPassed
	// noted is for tfmend's own log. In logged and crashed, Source is the name of the provider's binary.
	noted
	logged
	crashed
)

type message struct {
	Kind         messageKind
	Source, Text string
	Sockets      sockets
	// Early is set if the token has not expired yet.
	Early bool

	// The rest is for wantsToken. Again is set if the refresh command has been run for it already.
	ID    int
	Again bool
}

// answer comes twice: before the second Terraform starts, unless it cannot, and when it has ended.
type answer struct {
	ID int

	Env config.Env
	// Blocks is how many blocks of the provider that Terraform will configure.
	Blocks int
	// Ephemeral is set if one of them takes its token from an ephemeral resource.
	Ephemeral bool

	Ended bool
	Error string

	// Finished is set, alone, once the user's Terraform has ended.
	Finished bool
}
