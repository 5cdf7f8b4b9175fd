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
	awsWrite   = lazy.Regexp(`^(Create|Put|Run|Register|Request|Import|Allocate|Update|Modify)`)

	namesAWait = lazy.Regexp(`(?i)\b(wait|waiting|poll|polling)\b`)
	// A request that got no answer, or a server's failure, may have been carried out.
	namesNoAnswer = says(`\b(timeout|timed out|deadline exceeded|EOF|connection reset|broken pipe)\b`,
		`(status|code|error)\W{0,3}5\d\d\b`)
	namesARead = says(`\b(read|reading|retriev\w+|describing|listing|fetching|get)\b`)

	// These come before a resource's first write. Helm checks the cluster, and then stores the new revision.
	namesAnEarlierStep = says(
		`checking for (the )?(presence of )?(an )?existing`, `could not get information about the resource`,
		`cluster unreachable`, `failed to (lookup|create limited child) token`, `\bcreate: failed to create\b`,
		`could not get (apiVersions|server version) from Kubernetes`, `\bquery: failed to query with labels`,
	)
	namesAWrite = says(`\b(create|creating|update|updating|put|post|patch)\b`)
)

// refusedBeforeWriting reports whether the error of a create or an update shows that none of it was carried out.
func refusedBeforeWriting(d Diagnostic) bool {
	m := normalise(d)
	if m.relayed || NamesAWait(d) || namesNoAnswer(m) {
		return false
	}
	if request := failedRequest(m); request != "" {
		return awsWrite().MatchString(request)
	}
	return namesAnEarlierStep(m) || registryLoginRefused(m) || namesAWrite(m) && !namesARead(m)
}

// AllRefused reports whether an address has errors, and each shows that nothing was written.
func AllRefused(errs []Diagnostic, address string) bool {
	return allAt(errs, address, refusedBeforeWriting)
}

func allAt(errs []Diagnostic, address string, shows func(Diagnostic) bool) bool {
	own := slices.DeleteFunc(slices.Clone(errs), func(d Diagnostic) bool { return d.Address != address })
	return len(own) > 0 && !slices.ContainsFunc(own, func(d Diagnostic) bool { return !shows(d) })
}

// NamesAWait reports whether a provider failed while it waited for a write to take effect.
func NamesAWait(d Diagnostic) bool { return namesAWait().MatchString(d.Summary + " " + d.Detail) }

// MadeNothing reports whether the errors of a create that stored no object show that it made none.
func MadeNothing(errs []Diagnostic, address string) bool { return allAt(errs, address, madeNothing) }

func madeNothing(d Diagnostic) bool {
	m := normalise(d)
	switch t := TypeOf(m.kind); {
	case t.MadeBy != "":
		return failedRequest(m) == t.MadeBy && refusedBeforeWriting(d)
	// After any failed install the provider asks whether the release exists, and reports only that this failed too.
	case m.kind == helmRelease && strings.Contains(m.text, "cluster unreachable"):
		return false
	// A test has cut these off at every request, and they store their object as soon as it is made.
	case strings.HasPrefix(m.kind, "aws_") && (t.Keep || t.HoldsNoData):
		return !NamesAWait(d) && !namesNoAnswer(m)
	default:
		return refusedBeforeWriting(d)
	}
}

func failedRequest(m message) string {
	if found := awsRequest().FindStringSubmatch(m.text); found != nil {
		return found[1]
	}
	return ""
}
