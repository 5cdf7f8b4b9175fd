package cluster

import (
	"slices"
	"strings"

	"tfmend/internal/shell"
	"tfmend/internal/words"
	"tfmend/wrapper/internal/config"
)

// Commands writes stages for a person to paste into a shell.
func (c *Change) Commands(stages []Stage) string {
	var lines, withheld []string
	for _, s := range stages {
		for _, note := range s.notes {
			lines = append(lines, "  # destroys "+note)
		}
		for _, flags := range inBatches(s.Flags.Without("json", "input")) {
			shown, secret := flags.Shown(c.config.Public)
			line := "  " + c.Dir.CommandLine(s.Command) + shown
			withheld = append(withheld, secret...)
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

// maxTargetText keeps a command within the length at which a message is cut.
const maxTargetText = 4 << 10

// inBatches spreads a long list of targets over several commands.
func inBatches(flags config.Flags) []config.Flags {
	rest := flags.Without("target")
	batches, size := []config.Flags{slices.Clone(rest)}, 0
	for _, target := range flags.Only("target") {
		length := len(shell.Quote("-target=" + target.Value))
		if size += length; size > maxTargetText {
			batches, size = append(batches, slices.Clone(rest)), length
		}
		batches[len(batches)-1] = append(batches[len(batches)-1], target)
	}
	return batches
}
