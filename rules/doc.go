// Package rules is what tfmend knows about Terraform's failures, as pure functions. An error gives a
// [Verdict], which says whether it may be retried. A rule may also say which [Edit] of a state follows
// from it, and a resource type gives its [Type]. It does no I/O.
package rules
