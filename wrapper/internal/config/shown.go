package config

import (
	"regexp"
	"slices"
	"strings"

	"tfmend/internal/shell"
)

// Shown writes flags for a person to paste into a shell, each after a space. The value of a -var that is not
// public, or that looks secret, is left to an environment variable. withheld has the names of those.
func (fs Flags) Shown(public func(variable string) bool) (text string, withheld []string) {
	// Variables that all come from TF_CLI_ARGS are left out, since the user's shell gives them to any command.
	if !slices.ContainsFunc(fs.Only("var", "var-file"), func(f Flag) bool { return f.From != "TF_CLI_ARGS" }) {
		fs = fs.Without("var", "var-file")
	}
	for _, f := range fs {
		word := shell.Quote(Flags{f}.Args()...)
		name, value, _ := strings.Cut(f.Value, "=")
		if f.Name == "var" && (!public(name) || looksSecret(name, value)) {
			standIn := "TF_VAR_" + regexp.MustCompile(`\W`).ReplaceAllString(name, "_")
			word, withheld = shell.Quote("-var="+name+"=")+`"${`+standIn+`?}"`, append(withheld, standIn)
		}
		text += " " + word
	}
	return text, withheld
}

// looksSecret guesses whether a variable that no one marked sensitive holds a secret.
// It also withholds a value that a message could not carry whole.
func looksSecret(name, value string) bool {
	secretWords := regexp.MustCompile(`(?i)token|pass|pwd|secret|key|cred|auth|cert|private|dsn|webhook`)
	return secretWords.MatchString(name+" "+value) ||
		regexp.MustCompile(`[\w+]{20}|:\S*@|\?\S+=|[[:cntrl:]]|##\[`).MatchString(value) || len(value) > 1000
}
