//go:build unix

package harness

import "encoding/json"

// OutcomeOf is the outcome of holdings that were gathered without a Trial, as
// when one run of Terraform works in many accounts.
func OutcomeOf(holdings map[string]string, mask func(string) string) Outcome {
	var all facts
	for name, text := range holdings {
		var value any
		if json.Unmarshal([]byte(text), &value) != nil {
			value = text
		}
		all.add(name, value)
	}
	return Outcome{Facts: all.masked(func(text string) string { return instant.ReplaceAllString(mask(text), "(time)") })}
}
