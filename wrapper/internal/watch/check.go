package watch

import (
	"errors"
	"fmt"
	"os"

	"tfmend/internal/tfstate"
	"tfmend/rules"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/repair"
	"tfmend/wrapper/internal/state"
)

// checker does what comes before and after the user's command in every run, healthy or
// not. If a check cannot be made, Terraform still runs.
type checker struct {
	repairer
	command    config.Command
	dir        config.Dir
	supervisor *proc.Supervisor
	observe    bool

	// journals are those that earlier runs left.
	journals []*state.Journal
	// repaired is set once it has edited the state, and warned once it has said that it cannot check.
	repaired, warned bool
}

// beforeAnything warns of a misspelt setting, an empty state and an errored.tfstate from an earlier run. It fails only
// for a state that a kill left empty, from which Terraform would create everything anew.
func (c *checker) beforeAnything(mayBeBlank bool) error {
	for _, line := range config.Misspelt(os.Environ()) {
		c.report.Warn("%s", line)
	}
	if c.command.Plans() {
		switch blank, killed := c.store.Blank(); {
		case killed && c.store.BackupHint() != "":
			err := fmt.Errorf("%s was left empty by a run that was killed%s; or remove it to start from nothing",
				c.store.Path, c.store.BackupHint())
			if !c.observe {
				return err
			}
			c.report.Warn("would stop here: %v", err)
		case blank && !mayBeBlank:
			c.report.Warn("%s is empty, so Terraform takes it that nothing exists yet%s",
				c.store.Path, c.store.BackupHint())
		}
	}
	if c.command.Name != "init" && c.rules.On(rules.StateNotSaved) && c.dir.ErroredState() != nil {
		c.report.Warn("%s is left from an earlier run, and may hold changes that the backend lacks; "+
			"run `%s` before you apply",
			config.ErroredFile, c.dir.CommandLine("mend", "rescue"))
	}
	return nil
}

// startingState repairs known damage before a command. For an apply it returns the
// state that the apply starts from and the saved plan, where they are known.
func (c *checker) startingState(savedPlan func() (*planfile.File, error)) (*tfstate.State, *planfile.File) {
	if c.store.Hosted() {
		return nil, nil
	}
	if c.command.PlanFile() == "" {
		return c.mendKnownDamage(), nil
	}
	// Any write would make the saved plan stale, so the state is not repaired.
	var before *tfstate.State
	plan, err := savedPlan()
	if err == nil {
		before, err = plan.State()
	} else if errors.Is(err, planfile.ErrOpaque) {
		// An encrypted plan is not resumed, but its failed updates are put back.
		var snap *state.Snapshot
		if snap, err = c.store.Read(); err == nil {
			before = snap.State
		}
	}
	if err != nil {
		c.stepAside("the plan file "+c.command.PlanFile(), err)
	}
	return before, plan
}

func (c *checker) mendKnownDamage() *tfstate.State {
	switch {
	case !c.command.Plans():
		return nil
	case c.store.Unlocated != nil:
		c.stepAside("the backend", c.store.Unlocated)
		return nil
	// An apply needs the whole state anyway, to roll back to.
	case !c.command.Applies() && (!c.rules.ChecksState() || c.store.SurelyClean()):
		return nil
	}
	snap, err := c.store.Read()
	if err != nil {
		c.stepAside("the state", err)
		return nil
	}
	edits, journals := repair.FindDamage(c.store, snap, c.rules, nil)
	if c.observe {
		c.wouldMend(edits)
	} else if err := c.save(snap, edits); err != nil {
		c.report.Warn("%v", err) // the journals are still owed
	} else {
		c.journals, c.repaired = journals, c.repaired || len(edits) > 0
	}
	return snap.State
}

// openJournal notes what an apply may have to roll back, should tfmend be killed.
func (c *checker) openJournal(before *tfstate.State) *state.Journal {
	if !c.command.Applies() || !c.rules.On(rules.FailedUpdate) || c.observe || c.store.Unlocated != nil {
		return nil
	}
	journal, err := state.OpenJournal(c.store, before)
	if err != nil {
		c.stepAside("for failed helm updates, should this run be killed", err)
	}
	return journal
}

// afterSuccess closes the journals that earlier runs left. The command held the
// lock after those runs had let go of it. But a killed run's Terraform may still
// have been writing when the state was first checked, so it is checked again.
func (c *checker) afterSuccess() error {
	if c.command.Name == "init" {
		for _, line := range rules.ProviderFaults(c.dir.Providers()) {
			c.report.Warn("%s", line)
		}
	}
	if len(c.journals) == 0 || c.dir.ErroredState() != nil {
		return nil
	}
	snap, err := c.store.Read()
	if err != nil {
		return nil // the journals stay for the next run
	}
	edits := repair.Replay(snap, c.journals)
	if err := c.save(snap, edits); err != nil {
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
	if !c.warned && !c.supervisor.Interrupted() {
		c.warned = true
		c.report.Warn("cannot check %s: %v; leaving it to Terraform", what, err)
	}
}
