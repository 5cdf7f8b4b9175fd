package rules

import "regexp"

var refusedAtApply = regexp.MustCompile(`When expanding the plan for (.+?) to include new values learned`)

// RefusedAtApply returns the address of the change that Terraform planned again
// during an apply and then refused, or "". Such an error carries no address of its own.
func RefusedAtApply(d Diagnostic) string {
	if found := refusedAtApply.FindStringSubmatch(normalise(d).text); found != nil {
		return found[1]
	}
	return ""
}
