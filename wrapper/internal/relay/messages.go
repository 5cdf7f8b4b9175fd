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

// Package is a provider as init installed it.
type Package struct {
	Source, Executable string
	// Hashes are the lock file's.
	Hashes []string
	// Instances is the most that Terraform configures in one phase, or 0 if that is not known.
	Instances int
}

// sockets is what one Terraform needs to reach the providers.
type sockets struct {
	// Providers is the value of TF_REATTACH_PROVIDERS, by source address.
	Providers map[string]reattach
	// Dir is a private directory for that Terraform, which goes with the sidecar.
	Dir string
}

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
	// ready and wantsToken have Sockets, for the user's Terraform and for a second one.
	ready messageKind = iota
	wantsToken
	// renewed and notRenewed are for the user.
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
	// Early is set if the wanted token has not expired yet, and Again if the refresh command has been run for it already.
	Early, Again bool
}

// answer comes twice: before the second Terraform starts, unless it cannot, and when it has ended.
type answer struct {
	// Dir is that of its sockets.
	Dir string

	Env config.Env
	// Blocks is how many blocks of the provider that Terraform will configure.
	Blocks int
	// Ephemeral is set if one of them takes its token from an ephemeral resource.
	Ephemeral bool

	Ended bool
	Error string
}
