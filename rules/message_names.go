package rules

import (
	"strings"

	"tfmend/internal/lazy"
)

var (
	// The AWS provider's form: "creating SQS Queue (name): …".
	nameInBrackets = lazy.Regexp(
		`(?i)\b((?:creating|reading|updating|deleting|putting|modifying|describing|setting|waiting for) ` +
			`[\w -]+ )\([^()]*\)`)
	// After these a quote opens nothing: it is an apostrophe, or closes a quoted JSON document.
	endsInValue = lazy.Regexp(`[\pL\d}]$`)
	// What stands before a quoted string that is a server's own words and not a name.
	beforeServerWords = lazy.Regexp(
		`(?i)(message|msg|errors?|err|description|desc|details?|summary|code|reason|title|body|response|cause|status)`+
			`["']? ?[:=] ?\[? ?$`,
		`(?i)(o?auth2?|failed|unauthorized|40[13]|returned)\)?:? $`, `invalid_\w+["'], ?$`, `invalid_\w+" $`,
	)
)

// withoutNames removes from an error the parts that its user chose, so that a queue called
// "token expired" is not taken for an expired token. It keeps the quoted values that keep picks.
func withoutNames(text string, keep func(quoted string) bool) string {
	text, _, _ = strings.Cut(text, " Lock Info: ")
	// Servers' answers often arrive as JSON inside JSON.
	text = strings.NewReplacer(`\\\"`, `"`, `\"`, `"`, `\r`, " ", `\n`, " ").Replace(text)
	text = nameInBrackets().ReplaceAllString(text, "${1}()")

	var out strings.Builder
	for {
		open := strings.IndexAny(text, "\"'`")
		if open < 0 {
			return out.String() + text
		}
		quote := text[open : open+1]
		out.WriteString(text[:open])
		before := out.String()
		// The longest lead-in is well under this; the bound keeps the whole pass linear.
		before = before[max(0, len(before)-32):]
		out.WriteString(quote)
		text = text[open+1:]

		value, rest, closed := strings.Cut(text, quote)
		if !closed || endsInValue().MatchString(before) || strings.HasPrefix(value, "{") {
			continue
		}
		jsonKey := strings.HasPrefix(strings.TrimLeft(rest, " "), ":") &&
			strings.ContainsAny(before[max(0, len(before)-2):], "{,")
		if jsonKey || keep(value) || beforeServerWords().MatchString(before) {
			out.WriteString(value)
		}
		out.WriteString(quote)
		text = rest
	}
}

func isOAuthRefusal(quoted string) bool { return strings.HasPrefix(quoted, "invalid_grant: ") }

// isSentence picks a quoted value that has too many words for a likely name.
func isSentence(quoted string) bool { return isOAuthRefusal(quoted) || strings.Count(quoted, " ") >= 3 }

var (
	// A code ends where a name in a sentence would not. It may be the last part of a class's name.
	codeInText = lazy.Regexp(
		`(?:^|[\s("'>\[=:.$])[A-Za-z][\w-]*(?:[:)"'<\],]| - |$)`,
		`(?i)(?:code|reason|error)[:=] ?[A-Za-z][\w.-]*`,
	)
	wordBreak = lazy.Regexp(`([a-z\d])([A-Z])|([A-Z])([A-Z][a-z])|_`)
)

// spellOutCodes turns error codes into words, so that "InvalidSessionId" and "INVALID_SESSION_ID" both read
// as "invalid session id" does.
func spellOutCodes(text string) string {
	return codeInText().ReplaceAllStringFunc(text, func(code string) string {
		return wordBreak().ReplaceAllString(code, "$1$3 $2$4")
	})
}
