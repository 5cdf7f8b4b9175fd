package wrapper

import (
	"fmt"
	"os"
	"slices"

	"tfmend/rules"
	"tfmend/wrapper/internal/diag"
	"tfmend/wrapper/internal/output"
)

func (r *run) mendExplain(args mendArgs) error {
	if err := r.loadRules(); err != nil {
		return err
	}
	log, name := os.Stdin, "the input"
	if args.operand != "" && args.operand != "-" {
		var err error
		if log, err = os.Open(r.path(args.operand)); err != nil {
			return err
		}
		defer log.Close()
		name = args.operand
	} else if output.IsTerminal(log) {
		r.console.Announce("paste Terraform's output, then press Ctrl-D (on Windows, Ctrl-Z and Enter)")
	}
	errs, err := diag.Read(log)
	switch {
	case err != nil:
		return fmt.Errorf("cannot explain %s: %w", name, err)
	case len(errs) == 0:
		r.console.Warn("found no Terraform error in %s; if one is missing, check that standard error was captured (2>&1), "+
			"that the text is UTF-8 or has a byte order mark, and that only a time comes before \"Error:\"", name)
	case slices.ContainsFunc(errs, diag.Unread):
		r.console.Warn("%s has errors that are cut short, or more than tfmend reads; those count as unknown", name)
	}
	for i, v := range r.rules.JudgeAll(errs) {
		if err := r.report(args, v, describeVerdict(i+1, v)...); err != nil {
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
