package command

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"tfmend/installer"
	"tfmend/wrapper/internal/proc"
)

// Complete answers the shell's Tab: Terraform's words, and tfmend's own. It
// downloads nothing and reports no error, as either would garble the line that
// is being typed.
func Complete(args []string, s Setup) (proc.Exit, error) {
	line := s.Env.Get("COMP_LINE")
	if point, err := strconv.Atoi(s.Env.Get("COMP_POINT")); err == nil && point >= 0 && point < len(line) {
		line = line[:point]
	}
	words, final := completions(line)
	if s.Report.Print(words...) != nil || final {
		return proc.Exit{}, nil
	}
	if in, err := installer.New(s.Installer); err == nil {
		if tf, err := in.Locate(context.Background(), s.Dir.Root); err == nil {
			return proc.Replace(tf.Path, args, s.Env.With(tf.Env...))
		}
	}
	return proc.Exit{}, nil
}

// completions returns tfmend's words that fit the end of line. final is set
// if Terraform has none to add.
func completions(line string) (words []string, final bool) {
	start := strings.LastIndexByte(line, ' ') + 1
	before := slices.DeleteFunc(strings.Fields(line[:start]), func(word string) bool {
		return strings.HasPrefix(word, "-")
	})
	switch final = len(before) > 1 && before[1] == "mend"; {
	case len(before) == 1:
		words = []string{"mend"}
	case final && len(before) == 2:
		words = commandNames()
	case final && strings.HasPrefix(line[start:], "-"):
		c, _ := commandNamed(before[2]) // an unknown one has no flags
		for _, name := range c.flags {
			words = append(words, "-"+name)
		}
	}
	return slices.DeleteFunc(words, func(word string) bool { return !strings.HasPrefix(word, line[start:]) }), final
}
