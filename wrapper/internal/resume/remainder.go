package resume

import (
	"fmt"
	"os"
	"slices"

	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/rules"
	"tfmend/wrapper/internal/output"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/report"
	"tfmend/wrapper/internal/resume/verify"
	"tfmend/wrapper/internal/tfcli"
)

// Remainder is a verified plan file that does what is left of the approved plan.
type Remainder struct {
	// Plan is nil if it is encrypted.
	Plan *planfile.File
	// Base is the state that it starts from.
	Base *tfstate.State

	runner  runner
	attempt *attempt
	path    string
	changes []tfplan.Change
}

// cut is a remainder before it is written.
type cut struct {
	// plan has its entries, and source is the file that they come from.
	plan   *planfile.Plan
	source *planfile.File
	// base is the state that it starts from. origin is that state without what the refresh read.
	base, origin *tfstate.State
}

// write saves a remainder in the scratch directory, once it has passed its check.
func write(r runner, a *attempt, c cut) (*Remainder, error) {
	file, err := c.source.Rewrite(c.plan, c.base)
	if err != nil {
		return nil, stop(nil, "cannot write the rest of the plan: %v", err)
	}
	evidence := verify.Evidence{
		Source: c.source, Progress: &a.Reported, Stored: a.Stored, Origin: c.origin,
		Restored: a.Restored, Landed: a.changes.with(landed),
	}
	if a.saved == nil {
		evidence.Printed = &tfplan.Plan{Changes: a.Changes}
	}
	if err := verify.Remainder(file, evidence); err != nil {
		return nil, stop(nil, "the rest of the plan did not pass its own check: %v", err)
	}
	path, err := r.Scratch.File("remainder.tfplan", file.Data)
	return &Remainder{Plan: file, Base: c.base, runner: r, attempt: a, path: path, changes: c.plan.Approved()}, err
}

// Kept returns the tainted objects that the remainder takes as complete.
func (rest *Remainder) Kept() []string {
	return slices.DeleteFunc(rest.attempt.changes.with(kept), func(a string) bool { return rest.Base.Find(a) == nil })
}

// Approve announces the remainder, asks for it if the user's command would have, and returns its apply.
func (rest *Remainder) Approve() (tfcli.Call, error) {
	r := rest.runner
	call, err := r.inputs.ApplyCall(r.Scratch, r.Command.Flags, rest.path, rest.Plan)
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
	r, a, left, done := rest.runner, rest.attempt, map[string]bool{}, 0
	for _, c := range rest.changes {
		left[c.Address] = left[c.Address] || c.Action != tfplan.NoOp
	}
	for _, c := range a.changes {
		if c.done() || !left[c.Address] {
			done++
			continue
		}
		var rule rules.Rule
		for i, v := range a.Verdicts {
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
		if c.Provisioning && c.failedByItself() {
			r.Report.Emit(report.Event{
				Level: report.Warning, Addresses: event.Addresses, Text: "its provisioner will run a second time",
			})
		}
	}
	if n := len(a.changes); done == n {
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
	for _, c := range rest.attempt.Changes {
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
	r, lines, kept := rest.runner, []string{""}, rest.Kept()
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
		return advise(r, rest.attempt, stop(nil, "the rest of the plan was not approved"))
	}
	return nil
}
