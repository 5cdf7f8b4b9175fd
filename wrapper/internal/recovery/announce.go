package recovery

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"tfmend/internal/words"
	"tfmend/rules"
	"tfmend/wrapper/internal/recovery/remainder"
	"tfmend/wrapper/internal/report"
)

// announceRemainder says what the remainder does that the approved plan did not
// say, and how much is left. changes are the remainder's, and base is its state.
func announceRemainder(to *report.Reporter, s standing, changes []rules.Change, base *rules.State) {
	a, left := s.attempt, map[string]rules.Action{}
	for _, c := range changes {
		if c.Action != rules.Keep {
			left[c.Address] = c.Action
		}
	}
	done := 0
	for _, item := range s.ledger {
		if item.Done() || left[item.Address] == "" {
			done++
			continue
		}
		rule := ruleAt(a, item.Address)
		event := report.Event{Addresses: []string{item.Address}, Rule: rule.Name}
		switch exists := base.Find(item.Address) != nil; {
		case item.Status == remainder.Kept && exists && rule.Asks&rules.Keeping != 0:
			event.Action, event.Text = rule.Action, rule.Edit+" ("+rule.Name+")"
		case item.Status == remainder.Kept && exists:
			event.Action, event.Text = "kept", "created before the credentials expired; keeping it"
		case item.Status == remainder.Remade && exists:
			event.Action, event.Text = "replaced", "its create did not finish, and it holds no data; replacing it"
		}
		to.Emit(event)
		// A provisioner runs before a delete and after a create. It runs again unless that step was finished.
		steps := a.Progress.Steps(item.Address)
		if steps.Provisioning && (item.Status == remainder.Remade ||
			steps.Deleting && (steps.Deleted == 0 || slices.Contains(s.doubted, item.Address))) {
			to.Emit(report.Event{
				Level: report.Warning, Addresses: event.Addresses, Text: "its provisioner will run a second time",
			})
		}
	}
	if clocks := s.laterClocks(); len(clocks) > 0 {
		to.Warn("%s", words.About(clocks, "what remains gets a later time from it than the finished changes did"))
	}
	if n := len(s.ledger); done == n {
		to.Announce("%d of %d approved changes are done; bringing the outputs up to date", done, n)
	} else {
		to.Announce("%d of %d approved changes are done; applying the other %d", done, n, n-done)
	}
}

// ruleAt returns the rule that knew the error at an address, or else the one that knew the first error.
func ruleAt(a Attempt, address string) rules.Rule {
	if len(a.Verdicts) == 0 {
		return rules.Rule{}
	}
	at := slices.IndexFunc(a.Verdicts, func(v rules.Verdict) bool { return v.Address == address })
	return rules.Named(a.Verdicts[max(at, 0)].Rule)
}

// confirmRemainder shows the remainder to a person, and fails unless they answer "yes".
func confirmRemainder(ctx context.Context, to *report.Reporter, changes []rules.Change, kept []string) error {
	lines := []string{""}
	for _, c := range changes {
		switch {
		case slices.Contains(kept, c.Address) && c.Deposed == "":
			lines = append(lines, fmt.Sprintf("  %-8s %s", "keep", c.Address))
		case c.Deposed != "":
			lines = append(lines, fmt.Sprintf("  %-8s %s (deposed object %s)", c.Action, c.Address, c.Deposed))
		case c.Action != rules.Keep:
			lines = append(lines, fmt.Sprintf("  %-8s %s", c.Action, c.Address))
		}
	}
	if err := to.Print(lines...); err != nil {
		return err
	}
	if !to.Confirm(ctx, os.Stdin, "Do you want to perform these actions?") {
		return errors.New("the rest of the plan was not approved")
	}
	return nil
}
