package rules

import (
	"slices"
	"strings"

	"tfmend/internal/lazy"
)

// This file reads from a provider's error whether a change was refused before it wrote anything.
// Providers share no format, so it goes by the words that they all use, and doubt means no.

var (
	// AWS's SDK names the request that failed, as in "operation error EC2: CreateVpc, ".
	awsRequest = lazy.Regexp(`operation error [^:,]+: (\w+),`)
	awsCreate  = lazy.Regexp(`^(Create|Put|Run|Register|Request|Import|Allocate)`)
	awsUpdate  = lazy.Regexp(`^(Update|Modify)`)

	namesAWait = contains(`(?i)\b(wait|poll)|ThenPoll`)
	// A request that got no answer, or a server's failure, may have been carried out.
	namesNoAnswer = says(`\b(timeout|timed out|deadline exceeded|EOF|connection reset|broken pipe)\b`,
		`(status|code|error)\W{0,3}5\d\d\b`)
	namesARead = says(`\b(read|reading|retriev\w+|describing|listing|fetching|get|getting)\b`)

	// These come before a resource's first write. Helm checks the cluster, and then stores the new revision.
	namesAPrecheck = says(
		`checking for (the )?(presence of )?(an )?existing`, `could not get information about the resource`,
		`cluster unreachable`, `failed to (lookup|create limited child) token`, `\bcreate: failed to create\b`,
		`could not get (apiVersions|server version) from Kubernetes`, `\bquery: failed to query with labels`,
	)
	namesACreate  = says(`\b(create|creating|put|post)\b`)
	namesAnUpdate = says(`\b(update|updating|modifying|patch)\b`)
)

// request is the kind of request at which a change was refused.
type request int

const (
	unknownRequest request = iota
	// beforeWriting is a sign-in, or a check that comes before the first write.
	beforeWriting
	// atCreate and atUpdate are writes, though not always the change's first.
	atCreate
	atUpdate
)

// refusedAt returns the request that an error names, if it shows that this was not carried out.
func refusedAt(m message) request {
	switch name := m.capture(awsRequest()); {
	case m.relayed || namesAWait(m) || namesNoAnswer(m):
		return unknownRequest
	case awsCreate().MatchString(name):
		return atCreate
	case awsUpdate().MatchString(name):
		return atUpdate
	case name != "":
		return unknownRequest
	case namesAPrecheck(m) || registryLoginRefused(m):
		return beforeWriting
	case namesARead(m):
		return unknownRequest
	case namesAnUpdate(m):
		return atUpdate
	case namesACreate(m):
		return atCreate
	default:
		return unknownRequest
	}
}

// UpdatedNothing reports whether the errors of an update show that none of it was written.
func UpdatedNothing(errs []Diagnostic, address string) bool {
	return allAt(errs, address, func(m message) bool {
		at := refusedAt(m)
		return at == beforeWriting || at != unknownRequest && TypeOf(m.kind).OneWrite
	})
}

// allAt reports whether an address has errors, and each of them shows the same thing.
func allAt(errs []Diagnostic, address string, shows func(message) bool) bool {
	own := slices.DeleteFunc(slices.Clone(errs), func(d Diagnostic) bool { return d.Address != address })
	return len(own) > 0 && !slices.ContainsFunc(own, func(d Diagnostic) bool { return !shows(normalise(d)) })
}

// FailedInWait reports whether a provider failed while it waited for a write to take effect.
func FailedInWait(d Diagnostic) bool { return namesAWait(normalise(d)) }

// MadeNothing reports whether the errors of a create that stored no object show that it made none.
func MadeNothing(errs []Diagnostic, address string) bool { return allAt(errs, address, madeNothing) }

func madeNothing(m message) bool {
	switch t := TypeOf(m.kind); {
	case t.MadeBy != "":
		return m.capture(awsRequest()) == t.MadeBy && refusedAt(m) == atCreate
	// After any failed install the provider asks whether the release exists, and reports only that this failed too.
	case m.kind == helmRelease && strings.Contains(m.text, "cluster unreachable"):
		return false
	// A test has cut these off at every request, and they store their object as soon as it is made.
	case strings.HasPrefix(m.kind, "aws_") && (t.Keep || t.HoldsNoData):
		return !namesAWait(m) && !namesNoAnswer(m)
	default: // an update within a create comes after the write that made the object
		return refusedAt(m) == beforeWriting || refusedAt(m) == atCreate
	}
}

var inconsistentPlan = lazy.Regexp(`When expanding the plan for (.+?) to include new values learned`)

// RefusedAtApply returns the address of the change that Terraform planned again
// during an apply and then refused, or "". Such an error carries no address of its own.
func RefusedAtApply(d Diagnostic) string { return normalise(d).capture(inconsistentPlan()) }
