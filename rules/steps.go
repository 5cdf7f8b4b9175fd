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

	namesAWait = lazy.Regexp(`(?i)\b(wait|poll)|ThenPoll`)
	// A request that got no answer, or a server's failure, may have been carried out.
	namesNoAnswer = says(`\b(timeout|timed out|deadline exceeded|EOF|connection reset|broken pipe)\b`,
		`(status|code|error)\W{0,3}5\d\d\b`)
	namesARead = says(`\b(read|reading|retriev\w+|describing|listing|fetching|get|getting)\b`)

	// These come before a resource's first write. Helm checks the cluster, and then stores the new revision.
	namesAnEarlierStep = says(
		`checking for (the )?(presence of )?(an )?existing`, `could not get information about the resource`,
		`cluster unreachable`, `failed to (lookup|create limited child) token`, `\bcreate: failed to create\b`,
		`could not get (apiVersions|server version) from Kubernetes`, `\bquery: failed to query with labels`,
	)
	namesACreate  = says(`\b(create|creating|put|post)\b`)
	namesAnUpdate = says(`\b(update|updating|modifying|patch)\b`)
)

// step is where a change was refused.
type step int

const (
	unknownStep step = iota
	// beforeWriting is a sign-in, or a check that comes before the first write.
	beforeWriting
	// atCreate and atUpdate are writes, though not always the change's first.
	atCreate
	atUpdate
)

// refusedAt returns the step that an error names, if it shows that this step was not carried out.
func refusedAt(d Diagnostic) step {
	m := normalise(d)
	switch request := failedRequest(m); {
	case m.relayed || FailedInWait(d) || namesNoAnswer(m):
		return unknownStep
	case awsCreate().MatchString(request):
		return atCreate
	case awsUpdate().MatchString(request):
		return atUpdate
	case request != "":
		return unknownStep
	case namesAnEarlierStep(m) || registryLoginRefused(m):
		return beforeWriting
	case namesARead(m):
		return unknownStep
	case namesAnUpdate(m):
		return atUpdate
	case namesACreate(m):
		return atCreate
	default:
		return unknownStep
	}
}

// UpdatedNothing reports whether the errors of an update show that none of it was written.
func UpdatedNothing(errs []Diagnostic, address string) bool {
	return allAt(errs, address, func(d Diagnostic) bool {
		at := refusedAt(d)
		return at == beforeWriting || at != unknownStep && TypeOf(normalise(d).kind).OneWrite
	})
}

func allAt(errs []Diagnostic, address string, shows func(Diagnostic) bool) bool {
	own := slices.DeleteFunc(slices.Clone(errs), func(d Diagnostic) bool { return d.Address != address })
	return len(own) > 0 && !slices.ContainsFunc(own, func(d Diagnostic) bool { return !shows(d) })
}

// FailedInWait reports whether a provider failed while it waited for a write to take effect.
func FailedInWait(d Diagnostic) bool { return namesAWait().MatchString(d.Summary + " " + d.Detail) }

// MadeNothing reports whether the errors of a create that stored no object show that it made none.
func MadeNothing(errs []Diagnostic, address string) bool { return allAt(errs, address, madeNothing) }

func madeNothing(d Diagnostic) bool {
	m := normalise(d)
	switch t := TypeOf(m.kind); {
	case t.MadeBy != "":
		return failedRequest(m) == t.MadeBy && refusedAt(d) == atCreate
	// After any failed install the provider asks whether the release exists, and reports only that this failed too.
	case m.kind == helmRelease && strings.Contains(m.text, "cluster unreachable"):
		return false
	// A test has cut these off at every request, and they store their object as soon as it is made.
	case strings.HasPrefix(m.kind, "aws_") && (t.Keep || t.HoldsNoData):
		return !FailedInWait(d) && !namesNoAnswer(m)
	default: // an update within a create comes after the write that made the object
		return refusedAt(d) == beforeWriting || refusedAt(d) == atCreate
	}
}

func failedRequest(m message) string {
	if found := awsRequest().FindStringSubmatch(m.text); found != nil {
		return found[1]
	}
	return ""
}
