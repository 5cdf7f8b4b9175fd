// Package rules is what tfmend knows about Terraform's failures, as pure functions: an error gives a
// [Verdict], a [State] gives a mended state, and a resource type gives its [Type]. It does no I/O.
package rules
