package wrapper

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"tfmend/rules"
	"tfmend/wrapper/internal/cmdline"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/trace"
)

// clusterChange is the recovery of a run that changes the cluster from which
// one of its own providers is configured.
type clusterChange struct {
	*run
	survey
	first *attempt
}

// changeCluster follows a run whose Kubernetes or Helm provider had no settings.
func (r *run) changeCluster(first *attempt) *attempt {
	c := &clusterChange{run: r, first: first}
	if err := c.investigate(); err != nil {
		return r.stop(first, err)
	}
	if !c.giveCauses() {
		return r.stop(first, nil)
	}
	stages, err := c.stages()
	if err != nil {
		return r.stop(first, fmt.Errorf("%w; nothing was changed", err))
	}
	if obstacle := c.obstacle(); obstacle != "" {
		r.stop(first, nil)
		r.console.Fail("%s\n%s", obstacle, c.commands(stages))
		return first
	}
	r.console.Announce("%s; applying in %d stages:\n%s", c.cause(c.pending(c.suspects...)), len(stages), outline(stages))
	return c.runStages(stages)
}

// investigate finds the pending changes behind the providers that failed.
func (c *clusterChange) investigate() (err error) {
	if c.config, err = trace.Load(c.dir, c.dataDir); err != nil {
		return fmt.Errorf("cannot read the configuration: %w", err)
	}
	if c.instances, err = c.readInstances(); err != nil {
		return err
	}
	c.findFailing(c.first.verdicts)
	// By the time anything is applied, every setting is known.
	if c.cmd.PlanFile() != "" || c.first.Progress.Began() {
		return nil
	}
	printed, _ := c.first.Progress.Plan() // only plan and apply print a plan that failed
	targets := c.candidates(printed)
	if len(targets) == 0 {
		return nil
	}
	c.findCompanions(printed, targets)
	plan, _, err := c.planUnseen("cluster.tfplan", c.commonFlags("refresh", "replace").With("target", slices.Concat(targets, c.companions)...))
	switch refused, _ := errors.AsType[failure](err); {
	case strings.Contains(refused.stderr, "Moved resource instances excluded by targeting"):
		return fmt.Errorf("%s: the provider's settings come from here, but no part can be applied first while moves are pending. Record them, then run this again:\n%s",
			listed(targets), c.commands([]stage{{command: "apply", flags: c.commonFlags().With("refresh-only", "true")}}))
	case strings.Contains(refused.stderr, unsetVariable):
		return errPrompted
	case err != nil:
		return fmt.Errorf("%s: the provider's settings come from here, and it does not plan by itself: %w", listed(targets), err)
	}
	c.changes = plan.Changes
	// These commands take each resource as the state has it, so only one that is
	// not there yet can be unknown to them.
	if c.cmd.Name == "refresh" || c.cmd.Name == "import" || c.cmd.Flags.Bool("refresh-only", false) {
		c.changes = slices.DeleteFunc(c.changes, func(ch rules.Change) bool { return ch.Action != rules.Create })
	}
	return nil
}

func (r *run) readInstances() ([]rules.Instance, error) {
	snap, err := r.readState()
	if err != nil {
		return nil, fmt.Errorf("cannot read the state: %w", err)
	}
	return snap.Instances(), nil
}

// commonFlags returns the user's flags that every stage needs, and those named.
func (c *clusterChange) commonFlags(more ...string) cmdline.Flags {
	return c.cmd.Flags.Only(append(more, "var", "var-file", "lock", "lock-timeout", "parallelism", "state")...)
}

// planUnseen makes a plan in the scratch directory.
func (c *clusterChange) planUnseen(name string, flags cmdline.Flags) (plan *rules.Plan, path string, err error) {
	if path, err = c.scratchFile(name, nil); err != nil {
		return nil, "", err
	}
	// A plan holds the lock, so it is run as a write, which no interrupt kills.
	if !c.supervisor.Interrupted() {
		_, err = c.query(c.compose("plan", flags.With("input", "false").With("out", path)), nil, true)
	}
	if err == nil && !c.supervisor.Interrupted() {
		plan, err = c.readPlan(path)
	}
	if c.supervisor.Interrupted() {
		return nil, "", proc.ErrInterrupted
	}
	return plan, path, err
}

// runStages returns the last stage, or the one that failed.
func (c *clusterChange) runStages(stages []stage) (last *attempt) {
	var added, changed, destroyed int
	for i, s := range stages {
		c.console.Announce("stage %d of %d: %s", i+1, len(stages), s.what)
		c.console.Carry(added, changed, destroyed)
		next, err := c.runStage(s, last)
		switch {
		case err != nil:
			c.console.Fail("stage %d did not start: %v", i+1, err)
			next = c.first
		case next.failed():
			c.stop(next, nil)
		default:
			a, ch, d := next.Progress.Finished()
			last, added, changed, destroyed = next, added+a, changed+ch, destroyed+d
			continue
		}
		if !errors.Is(err, errOvertaken) {
			c.console.Fail("stopped in stage %d of %d; the next apply goes on from there, or by hand:\n%s", i+1, len(stages), c.commands(stages[i:]))
		}
		return next
	}
	return last
}

func (c *clusterChange) runStage(s stage, previous *attempt) (*attempt, error) {
	if c.supervisor.Interrupted() || previous != nil && previous.Interrupted {
		return nil, proc.ErrInterrupted
	}
	before, call := c.prepare(), c.compose(s.command, s.flags)
	if s.drains != nil {
		var err error
		if call, err = c.drainCall(s); err != nil {
			return nil, err
		}
	}
	return c.attempt(call, before, false)
}
