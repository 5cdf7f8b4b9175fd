package rules

import (
	"slices"
	"strings"

	"tfmend/internal/addr"
	"tfmend/internal/lazy"
)

// This file reads from an error of the AWS provider at which step a change was cut off.

var (
	// AWS's SDK names the request that failed, as in "operation error EC2: CreateLaunchTemplate, ".
	awsRequest = lazy.Regexp(`operation error [^:,]+: (\w+),`)
	awsRead    = lazy.Regexp(`^(Admin|Batch)?(Describe|Get|Head|List|Lookup|Query|Scan|Search)`)
)

// failedRequest returns the name of the request that failed, or "".
func failedRequest(d Diagnostic) string {
	if found := awsRequest().FindStringSubmatch(strings.Join(strings.Fields(d.Summary+" "+d.Detail), " ")); found != nil {
		return found[1]
	}
	return ""
}

// RefusedWrite returns the name of the request that failed if it was for a change, and otherwise "".
func RefusedWrite(d Diagnostic) string {
	if request := failedRequest(d); !awsRead().MatchString(request) {
		return request
	}
	return ""
}

// NeverPlanned reports whether a request undoes a step of an update, so that no later update need make it.
// The provider stops an instance to change its type, and no plan shows that it is still stopped.
func NeverPlanned(request string) bool { return request == "StartInstances" }

// Unrecorded reports whether the error of a create that stored nothing shows that the object was made.
// For a type that has not been measured, only a failure to read the new object shows that.
func Unrecorded(d Diagnostic) bool {
	request := failedRequest(d)
	if t, listed := types()[addr.Type(d.Address)]; listed {
		return request != "" && t.MadeBy != "" && request != t.MadeBy
	}
	return request != "" && !adopting().MatchString(addr.Type(d.Address)) && failedWhile(d, "waiting for", "reading")
}

// adopting matches the types that take over or link existing objects. Their creates
// begin with a read, and they make nothing that could exist twice.
var adopting = lazy.Regexp(`^aws_default_|_(association|attachment)$`)

// headingOf returns the start of an error's summary, in which the provider says what it was doing.
func headingOf(d Diagnostic) string {
	heading, _, _ := strings.Cut(d.Summary, ":")
	return heading
}

// failedWhile reports whether the provider was doing one of these to the resource's own object.
// Its errors begin as in "reading S3 Object (name)", where "Object" is the last word of the
// type. A create of aws_route that fails "reading Route Table (id)" was only preparing.
func failedWhile(d Diagnostic, doing ...string) bool {
	heading := strings.ToLower(headingOf(d))
	name := addr.Type(d.Address)
	noun := " " + name[strings.LastIndex(name, "_")+1:]
	return slices.ContainsFunc(doing, func(verb string) bool { return strings.HasPrefix(heading, verb+" ") }) &&
		(strings.HasSuffix(heading, noun) || strings.Contains(heading, noun+" (") ||
			strings.Contains(heading, noun+" metadata ("))
}
