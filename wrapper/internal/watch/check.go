package watch

import (
	"errors"
	"fmt"
	"os"

	"tfmend/internal/tfstate"
	"tfmend/rules"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/repair"
	"tfmend/wrapper/internal/state"
)

// checker does what comes before and after the user's command in every run, healthy or
// not. If a check cannot be made, Terraform still runs.
type checker struct {
	*Job
	// journals are those that earlier runs left.
	journals []*state.Journal
	// repaired is set once it has edited the state, and warned once it has said that it cannot check.
	repaired, warned bool
}

// checkDirectory warns of a misspelt setting, an empty state and an errored.tfstate from an earlier run. It fails only
// for a state that a kill left empty, from which Terraform would create everything anew.
func (c *checker) checkDirectory(mayBeBlank bool) error {
	for _, line := range config.Misspelt(os.Environ()) {
		c.Report.Warn("%s", line)
	}
	if c.Command.Plans() {
		switch blank, killed := c.Store.Blank(); {
		case killed && c.Store.BackupHint() != "":
			err := fmt.Errorf("%s was left empty by a run that was killed%s; or remove it to start from nothing",
				c.Store.Path, c.Store.BackupHint())
			if !c.Observe {
				return err
			}
			c.Report.Warn("would stop here: %v", err)
		case blank && !mayBeBlank:
			c.Report.Warn("%s is empty, so Terraform takes it that nothing exists yet%s",
				c.Store.Path, c.Store.BackupHint())
		}
	}
	if c.Command.Name != "init" && c.Rules.On(rules.StateNotSaved) && c.Terraform.Dir.ErroredState() != nil {
		c.Report.Warn("%s is left from an earlier run, and may hold changes that the backend lacks; "+
			"run `%s` before you apply",
			config.ErroredFile, c.Terraform.Dir.CommandLine("mend", "rescue"))
	}
	return nil
}

// startingState repairs known damage before a command. For an apply it returns the
// state that the apply starts from and the saved plan, where they are known.
func (c *checker) startingState() (*tfstate.State, *planfile.File) {
	if c.Store.Hosted() {
		return nil, nil
	}
	if c.Command.PlanFile() == "" {
		return c.repairKnownDamage(), nil
	}
	// Any write would make the saved plan stale, so the state is not repaired.
	var before *tfstate.State
	plan, err := c.SavedPlan, c.PlanErr
	if err == nil {
		before, err = plan.State()
	} else if errors.Is(err, planfile.ErrOpaque) {
		// An encrypted plan is not resumed, but its failed updates are put back.
		var snap *state.Snapshot
		if snap, err = c.Store.Read(); err == nil {
			before = snap.State
		}
	}
	if err != nil {
		c.stepAside("the plan file "+c.Command.PlanFile(), err)
	}
	return before, plan
}

// repairKnownDamage returns the repaired state, or nil if it did not read it.
func (c *checker) repairKnownDamage() *tfstate.State {
	switch {
	case !c.Command.Plans():
		return nil
	case c.Store.Unlocated != nil:
		c.stepAside("the backend", c.Store.Unlocated)
		return nil
	// An apply needs the whole state anyway, to roll back to.
	case !c.Command.Applies() && (!c.Rules.ChecksState() || c.Store.SurelyClean()):
		return nil
	}
	snap, err := c.Store.Read()
	if err != nil {
		c.stepAside("the state", err)
		return nil
	}
	edits, journals := c.findDamage(snap)
	if err := saveEdits(c.Job, snap, edits); err != nil {
		c.Report.Warn("%v", err) // the journals stay for the next run
	} else {
		c.journals, c.repaired = journals, c.repaired || len(edits) > 0
	}
	return snap.State
}

// besidePlan checks the state and writes nothing. It reports whether a plan that runs
// meanwhile can stand.
func (c *checker) besidePlan() (_ *tfstate.State, stands bool) {
	snap, err := c.Store.Read()
	switch named := c.Terraform.Env.Get("TF_WORKSPACE") != ""; {
	case err != nil && c.Terraform.Supervisor.Interrupted():
		return nil, false
	// A workspace that TF_WORKSPACE names may not exist yet. Most backends then make an empty state under
	// the lock, even for a pull, so that one of the two commands may have failed the other.
	case named && (err != nil || snap.State != nil && snap.Serial <= 1 && len(snap.Objects()) == 0):
		return nil, false
	case err != nil:
		c.stepAside("the state", err)
		return nil, true
	}
	edits, journals := c.findDamage(snap)
	// With a journal left, the plan starts again: a journal may be removed only by a
	// command that got the lock after the journal was found.
	return snap.State, len(edits)+len(journals) == 0
}

// findDamage is [repair.FindDamage]. Under TFMEND_OBSERVE it announces the edits, and returns none to save.
func (c *checker) findDamage(snap *state.Snapshot) ([]rules.Edit, []*state.Journal) {
	edits, journals := repair.FindDamage(c.Store, snap, c.Rules.Set, nil)
	if !c.Observe {
		return edits, journals
	}
	for _, e := range edits {
		c.would(e.Rule, "repair its state", e.Address)
	}
	return nil, nil
}

// openJournal notes what an apply may have to roll back, should tfmend be killed.
func (c *checker) openJournal(before *tfstate.State) *state.Journal {
	if !c.Command.Applies() || !c.Rules.On(rules.FailedUpdate) || c.Observe || c.Store.Unlocated != nil {
		return nil
	}
	journal, err := state.OpenJournal(c.Store, before)
	if err != nil {
		c.stepAside("for failed helm updates, should this run be killed", err)
	}
	return journal
}

// afterSuccess closes the journals that earlier runs left. The command held the
// lock after those runs had let go of it. But a killed run's Terraform may still
// have been writing when the state was first checked, so it is checked again.
func (c *checker) afterSuccess() error {
	if c.Command.Name == "init" {
		for _, line := range rules.ProviderFaults(c.Terraform.Dir.Providers()) {
			c.Report.Warn("%s", line)
		}
	}
	if len(c.journals) == 0 || c.Terraform.Dir.ErroredState() != nil {
		return nil
	}
	snap, err := c.Store.Read()
	if err != nil {
		return nil // the journals stay for the next run
	}
	edits := repair.Replay(snap, c.journals)
	if err := saveEdits(c.Job, snap, edits); err != nil {
		return err
	}
	for _, j := range c.journals {
		j.Discard()
	}
	if len(edits) > 0 {
		return errors.New("an earlier run stored a failed update while this one waited, " +
			"so this one missed that change; run it again")
	}
	return nil
}

// stepAside says, once, that tfmend's own checking failed.
func (c *checker) stepAside(what string, err error) {
	if !c.warned && !c.Terraform.Supervisor.Interrupted() {
		c.warned = true
		c.Report.Warn("cannot check %s: %v; leaving it to Terraform", what, err)
	}
}
