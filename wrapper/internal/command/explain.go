package command

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"tfmend/rules"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/output"
)

func runExplain(s Setup, args arguments) error {
	set, err := config.LoadFile(s.Dir.Root, s.Skip)
	if err != nil {
		return err
	}
	name := cmp.Or(args.operand, "-")
	log, err := s.open(name)
	if err != nil {
		return err
	}
	defer log.Close()
	if name == "-" {
		name = "the input"
		if output.IsTerminal(os.Stdin) {
			s.Report.Announce("paste Terraform's output, then press Ctrl-D (on Windows, Ctrl-Z and Enter)")
		}
	}
	errs, err := output.ReadErrors(log)
	switch {
	case err != nil:
		return fmt.Errorf("cannot explain %s: %w", name, err)
	case len(errs) == 0:
		s.Report.Warn("found no Terraform error in %s; "+
			"if one is missing, check that standard error was captured (2>&1), "+
			"that the text is UTF-8 or has a byte order mark, and that only a time comes before \"Error:\"", name)
	case slices.Contains(errs, output.Unread):
		s.Report.Warn("%s has errors that are cut short, or more than tfmend reads; those count as unknown", name)
	}
	for i, v := range set.ClassifyAll(errs) {
		if err := s.print(args, v, describeVerdict(i+1, v)...); err != nil {
			return err
		}
	}
	return nil
}

// describeVerdict names an error by its number, as its text may hold a secret.
func describeVerdict(number int, v rules.Verdict) []string {
	heading, outcome := fmt.Sprintf("Error %d", number), "not retried"
	if v.Address != "" {
		heading += ", " + v.Address
	}
	if v.Retry {
		outcome = "can be retried"
	}
	lines := []string{fmt.Sprintf("%s: %s (%s)", heading, v.Rule, outcome)}
	if v.Advice != "" {
		lines = append(lines, "  "+v.Advice)
	}
	return lines
}
