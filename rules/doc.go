// Package rules is what tfmend knows about Terraform's failures, as pure
// functions: an error gives a [Verdict], a [State] gives a mended state, and an
// approved plan and a new one give a [Comparison]. It does no I/O.
package rules
