package cluster

import (
	"regexp"
	"slices"
	"strings"

	"tfmend/internal/shell"
	"tfmend/internal/words"
	"tfmend/wrapper/internal/cmdline"
)

// Commands writes stages for a person to paste into a shell.
func (c *Change) Commands(stages []Stage) string {
	var lines, withheld []string
	for _, s := range stages {
		for _, note := range s.notes {
			lines = append(lines, "  # destroys "+note)
		}
		flags := s.Flags.Without("json", "input")
		// Variables that all come from TF_CLI_ARGS are left out, since the user's shell gives
		// them to these commands too.
		notGeneral := func(f cmdline.Flag) bool { return f.From != "TF_CLI_ARGS" }
		if !slices.ContainsFunc(flags.Only("var", "var-file"), notGeneral) {
			flags = flags.Without("var", "var-file")
		}
		for _, flags := range inBatches(flags) {
			line := "  " + c.Dir.CommandLine(s.Command)
			for _, f := range flags {
				word := shell.Quote(cmdline.Flags{f}.Args()...)
				name, value, _ := strings.Cut(f.Value, "=")
				if f.Name == "var" && (!c.config.Public(name) || looksSecret(name, value)) {
					standIn := "TF_VAR_" + regexp.MustCompile(`\W`).ReplaceAllString(name, "_")
					word, withheld = shell.Quote("-var="+name+"=")+`"${`+standIn+`?}"`, append(withheld, standIn)
				}
				line += " " + word
			}
			if s.Command == "import" {
				line += " " + shell.Quote(c.Command.Operands...)
			}
			lines = append(lines, line)
		}
	}
	if len(withheld) > 0 {
		lines = append(lines, "a -var that may be secret is not shown: first set "+
			strings.Join(words.Distinct(withheld), ", "))
	}
	return strings.Join(lines, "\n")
}

// looksSecret guesses whether a variable that no one marked sensitive holds a secret.
// It also withholds a value that a message could not carry whole.
func looksSecret(name, value string) bool {
	secretWords := regexp.MustCompile(`(?i)token|pass|pwd|secret|key|cred|auth|cert|private|dsn|webhook`)
	return secretWords.MatchString(name+" "+value) ||
		regexp.MustCompile(`[\w+]{20}|:\S*@|\?\S+=|[[:cntrl:]]|##\[`).MatchString(value) || len(value) > 1000
}

// maxTargetText keeps a command within the length at which a message is cut.
const maxTargetText = 4 << 10

// inBatches spreads a long list of targets over several commands.
func inBatches(flags cmdline.Flags) []cmdline.Flags {
	rest := flags.Without("target")
	batches, size := []cmdline.Flags{slices.Clone(rest)}, 0
	for _, target := range flags.Only("target") {
		length := len(shell.Quote("-target=" + target.Value))
		if size += length; size > maxTargetText {
			batches, size = append(batches, slices.Clone(rest)), length
		}
		batches[len(batches)-1] = append(batches[len(batches)-1], target)
	}
	return batches
}
