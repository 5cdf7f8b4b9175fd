package resume

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"

	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/rules"
	"tfmend/wrapper/internal/output"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/report"
	"tfmend/wrapper/internal/tfcli"
)

// Remainder is a verified plan file that does what is left of the approved plan.
type Remainder struct {
	// Plan is nil if it is encrypted.
	Plan *planfile.File
	// Base is the state that it starts from.
	Base *tfstate.State

	run     *run
	path    string
	changes []tfplan.Change
}

// Kept returns the tainted objects that the remainder takes as complete.
func (rest *Remainder) Kept() []string {
	return slices.DeleteFunc(rest.run.changes.with(kept), func(a string) bool { return rest.Base.Find(a) == nil })
}

// Approve announces the remainder, asks for it if the user's command would have, and returns its apply.
func (rest *Remainder) Approve() (tfcli.Call, error) {
	r := rest.run
	var planned map[string]json.RawMessage
	if rest.Plan != nil {
		planned, _ = rest.Plan.Variables() // Terraform reports a damaged one
	}
	call, err := r.inputs.ApplyCall(r.Scratch, r.Command.Flags, rest.path, planned)
	if err != nil {
		return call, err
	}
	rest.announce()
	if r.Command.PlanFile() == "" && !r.Command.Flags.Bool("auto-approve", false) {
		err = rest.ask()
	}
	r.Report.Console.Carry(rest.done())
	return call, err
}

// announce says what the remainder does that the approved plan did not say, and how much is left.
func (rest *Remainder) announce() {
	r, left, done := rest.run, map[string]bool{}, 0
	for _, c := range rest.changes {
		left[c.Address] = left[c.Address] || c.Action != tfplan.NoOp
	}
	for _, c := range r.changes {
		if c.done() || !left[c.Address] {
			done++
			continue
		}
		var rule rules.Rule
		for i, v := range r.Verdicts {
			if i == 0 || v.Address == c.Address {
				rule = rules.Named(v.Rule)
			}
		}
		event := report.Event{Addresses: []string{c.Address}, Rule: rule.Name}
		switch exists := rest.Base.Find(c.Address) != nil; {
		case c.status == kept && exists && rule.Asks&rules.Untaint != 0:
			event.Action, event.Text = rule.Action, rule.Edit+" ("+rule.Name+")"
		case c.status == kept && exists:
			event.Action, event.Text = "kept", "created before the credentials expired; keeping it"
		case c.status == replaced && exists:
			event.Action, event.Text = "replaced", "its create did not finish, and it holds no data; replacing it"
		}
		r.Report.Emit(event)
		if c.Provisioning && r.failedWith(c.Address, ownFailure) {
			r.Report.Emit(report.Event{
				Level: report.Warning, Addresses: event.Addresses, Text: "its provisioner will run a second time",
			})
		}
	}
	if n := len(r.changes); done == n {
		r.Report.Announce("%d of %d approved changes are done; bringing the outputs up to date", done, n)
	} else {
		r.Report.Announce("%d of %d approved changes are done; applying the other %d", done, n, n-done)
	}
}

// done counts what the approved plan has and the remainder lacks, for Terraform's closing line.
func (rest *Remainder) done() (n output.Counts) {
	add := func(c tfplan.Change, by int) {
		if c.Import {
			n.Import += by
		}
		switch c.Action {
		case tfplan.Create:
			n.Add += by
		case tfplan.Update:
			n.Change += by
		case tfplan.Delete:
			n.Remove += by
		case tfplan.Replace:
			n.Add, n.Remove = n.Add+by, n.Remove+by
		}
	}
	for _, c := range rest.run.Changes {
		add(c, 1)
	}
	for _, c := range rest.changes {
		if c.Action == tfplan.Replace && rest.Base.Find(c.Address) == nil {
			c.Action = tfplan.Create // the old object is gone already
		}
		add(c, -1)
	}
	// A kept object has an update in the remainder, and a replaced one a delete, that the plan did not have.
	n.Change, n.Remove = max(n.Change+len(rest.Kept()), 0), max(n.Remove, 0)
	return n
}

// ask shows the remainder to a person, and fails unless they answer "yes".
func (rest *Remainder) ask() error {
	r, lines, kept := rest.run, []string{""}, rest.Kept()
	for _, c := range rest.changes {
		switch {
		case c.Deposed != "":
			lines = append(lines, fmt.Sprintf("  %-8s %s (deposed object %s)", c.Action, c.Address, c.Deposed))
		case slices.Contains(kept, c.Address):
			lines = append(lines, fmt.Sprintf("  %-8s %s", "keep", c.Address))
		case c.Action != tfplan.NoOp:
			lines = append(lines, fmt.Sprintf("  %-8s %s", c.Action, c.Address))
		}
	}
	if err := r.Report.Print(lines...); err != nil {
		return err
	}
	if !r.Report.Confirm(r.Terraform.Supervisor.Context(), os.Stdin, "Do you want to perform these actions?") {
		return r.stop(nil, "the rest of the plan was not approved")
	}
	return nil
}
