package wrapper

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"tfmend/internal/shell"
	"tfmend/rules"
	"tfmend/wrapper/internal/cmdline"
	"tfmend/wrapper/internal/output"
	"tfmend/wrapper/internal/planfile"
)

// resumption is the retry of an apply. It does what was approved and is still
// outstanding, and no more. Running the command again would be both less (a
// pending replace_triggered_by is forgotten) and more (timestamp() steps recur).
type resumption struct {
	*run
	rules.Resume
	first *attempt
	// saved is the approved plan's file, or nil if the apply planned for itself.
	saved *planfile.File
	// flags are those of the new plan, before any narrowing.
	flags cmdline.Flags
	// leftOut names the outputs that narrowing kept from being updated.
	leftOut []string
}

func (r *run) resume(first *attempt) *attempt {
	m := &resumption{run: r, first: first}
	last, err := m.proceed()
	switch {
	case err != nil:
		last = r.stop(first, err)
	case last.failed():
		r.conclude(last)
	default:
		if err := m.updateOutputs(); err != nil {
			r.console.Fail("the changes are applied, but some outputs may be out of date: %v; run `%s`", err, r.commandLine("apply", "-refresh-only"))
			last.exit.Code = 1
		}
		return last
	}
	m.adviseOnReplacements(last)
	return last
}

func (m *resumption) proceed() (*attempt, error) {
	if err := m.learnApproved(); err != nil {
		return nil, fmt.Errorf("cannot tell what is outstanding: %w", err)
	}
	edits, err := m.mendState()
	if err != nil {
		return nil, err
	}
	m.console.Announce("%s; planning again", m.first.cause())
	if m.flags, err = m.planFlags(edits); err != nil {
		return nil, err
	}
	whole, err := m.plan(m.flags)
	if err != nil {
		return nil, err
	}
	m.first.replanned = true
	next, remaining, err := m.narrow(whole)
	if err != nil {
		return nil, err
	}
	m.leftOut = slices.DeleteFunc(slices.Clone(whole.Outputs), func(name string) bool {
		return next != nil && slices.Contains(next.Outputs, name)
	})
	return m.apply(next, remaining)
}

func (m *resumption) learnApproved() (err error) {
	m.Resume = rules.Resume{
		Progress: &m.first.Progress, Before: m.first.before,
		ReplaceTainted: m.rules.ReplaceTainted, IsSet: m.setFinder(),
	}
	if m.cmd.PlanFile() == "" {
		m.Approved, err = m.first.Progress.Plan()
		return err
	}
	if m.saved, err = m.savedPlan(); err != nil {
		return fmt.Errorf("%s: %w", m.cmd.PlanFile(), err)
	}
	if m.Before == nil {
		return errors.New("the state inside the plan file cannot be read")
	}
	// The copy is what Terraform was given, even if the file has changed since.
	path, err := m.scratchFile("approved.tfplan", m.saved.Data)
	if err != nil {
		return err
	}
	m.Approved, err = m.readPlan(path)
	return err
}

// mendState checks that the state is this run's to mend, and mends it in one write.
func (m *resumption) mendState() ([]rules.Edit, error) {
	snap, err := m.readStateAfter(m.first)
	if err != nil {
		return nil, fmt.Errorf("cannot read the state: %w", err)
	}
	if m.first.foreign {
		return nil, errors.New("another run has written the state since this one failed; plan again and review")
	}
	if m.saved != nil {
		current := m.Resume
		current.Now = snap.State
		if err := current.CheckCurrent(m.first.gotToWork()); err != nil {
			m.first.foreign = true
			return nil, fmt.Errorf("%w; make a new plan", err)
		}
	}
	edits := m.rollBack(m.first, snap, m.Progress.FailedUpdates())
	for _, address := range m.first.addresses(rules.DefaultSecret) {
		edit, err := snap.Untaint(address, m.Progress)
		if err != nil {
			return nil, err
		}
		edits = append(edits, edit)
	}
	reported := m.first.addresses(rules.NullIdentity)
	if m.rules.On(rules.NullIdentity) {
		edits = append(edits, snap.DropNullIdentities(reported...)...)
	}
	if err := m.settle(m.first, snap, edits); err != nil {
		return nil, err
	}
	m.Now = snap.State
	// An instance that had no identity at all fails in the same words.
	for _, address := range reported {
		edits = append(edits, rules.Edit{Rule: rules.NullIdentity, Address: address})
	}
	return edits, m.CheckOutstanding()
}

// narrow returns a plan that holds only approved, outstanding changes: whole if
// it does, else one targeted at those, or nil if there are none.
func (m *resumption) narrow(whole *newPlan) (next *newPlan, remaining int, err error) {
	if m.saved != nil {
		changes, err := m.saved.ConfigChanges(whole.file)
		if err != nil {
			return nil, 0, fmt.Errorf("cannot compare the configurations: %w", err)
		}
		if len(changes) > 0 {
			return nil, 0, mismatch(changes)
		}
	}
	next, result := whole, m.Compare(whole.Plan, nil)
	if len(result.Differences) == 0 && len(result.Surplus) > 0 {
		var addresses []string
		for _, d := range result.Surplus {
			addresses = append(addresses, d.Address)
		}
		m.console.Announce("%s", about(addresses, "finished already, or not in the approved plan; leaving that out"))
		targets := result.Targets()
		if len(targets) == 0 {
			return nil, 0, nil
		}
		if next, err = m.plan(m.flags.Without("target", "target-file", "exclude", "exclude-file").With("target", targets...)); err != nil {
			return nil, 0, err
		}
		result = m.Compare(next.Plan, targets)
	}
	var lines []string
	for _, d := range result.Differences {
		lines = append(lines, strings.TrimPrefix(d.Address+": "+d.Text, ": "))
	}
	if len(lines) > 0 {
		return nil, 0, mismatch(lines)
	}
	return next, len(result.Remaining), nil
}

// maxDifferences is more than anyone reads before running a plan of their own.
const maxDifferences = 50

func mismatch(lines []string) error {
	if n := len(lines); n > maxDifferences {
		lines = append(lines[:maxDifferences], fmt.Sprintf("and %d more", n-maxDifferences))
	}
	return fmt.Errorf("the new plan is not the approved one, so nothing more was applied; plan again and review:\n  %s", strings.Join(lines, "\n  "))
}

func (m *resumption) apply(next *newPlan, remaining int) (*attempt, error) {
	if next == nil {
		m.console.Announce("every approved change is done")
		return &attempt{Transcript: &output.Transcript{}}, nil
	}
	changes := fmt.Sprintf("the %d approved changes that remain", remaining)
	if remaining == 1 {
		changes = "the 1 approved change that remains"
	}
	if m.saved == nil && !m.cmd.Flags.Bool("auto-approve", false) {
		m.console.Announce("the new plan matches %s; Terraform will ask again", changes)
		flags := slices.Concat(next.flags, m.cmd.Flags.Only("input", "backup"))
		return m.attempt(m.compose("apply", flags), m.Now, false)
	}
	c, err := m.applyCall(next)
	if err != nil {
		return nil, err
	}
	m.console.Announce("the new plan matches %s; applying", changes)
	m.console.Carry(m.Progress.Finished())
	return m.attempt(c, m.Now, false)
}

// adviseOnReplacements names those that no plan would show again by itself.
func (m *resumption) adviseOnReplacements(last *attempt) {
	if m.Now == nil {
		return
	}
	afterLast := m.Resume
	afterLast.Progress = &last.Progress
	left := afterLast.Replacements()
	owed := slices.DeleteFunc(m.Replacements(), func(address string) bool { return !slices.Contains(left, address) })
	if len(owed) > 0 {
		m.console.Fail("Terraform may forget approved replacements that have not happened; keep them by planning with %s",
			shell.Quote(cmdline.Flags{}.With("replace", owed...).Args()...))
	}
}
