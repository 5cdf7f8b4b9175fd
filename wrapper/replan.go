package wrapper

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"tfmend/rules"
	"tfmend/wrapper/internal/cmdline"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/proc"
)

// newPlan is a plan of tfmend's own, in its scratch directory.
type newPlan struct {
	*rules.Plan
	file  *planfile.File
	path  string
	flags cmdline.Flags // that made it
}

// operationFlags are the user's flags that say how to run, not what to do.
func (r *run) operationFlags() cmdline.Flags {
	return r.cmd.Flags.Only("lock", "lock-timeout", "parallelism", "state", "json", "no-color", "compact-warnings")
}

// planFlags returns the flags that plan the same thing again.
func (m *resumption) planFlags(edits []rules.Edit) (cmdline.Flags, error) {
	// A refresh would let drift elsewhere into the plan. Data sources, and so
	// tokens, are read again without one, except in a destroy plan.
	refresh := m.NeedsRefresh(edits)
	var flags cmdline.Flags
	if m.saved == nil {
		flags = m.cmd.Flags.Without("auto-approve", "backup", "state-out", "input", "replace", "refresh")
		// A failed update was put back to before the apply's own refresh, so
		// only another shows the drift that it was to correct.
		refresh = refresh || len(m.Progress.FailedUpdates()) > 0 && m.cmd.Flags.Bool("refresh", true)
	} else {
		variables, err := m.replayedVariables()
		if err != nil {
			return nil, fmt.Errorf("cannot replay the plan's variables: %w", err)
		}
		flags = slices.Concat(m.operationFlags(), variables).With("target", m.saved.Targets...)
	}
	switch {
	case m.cmd.Name == "destroy" || m.saved == nil && flags.Bool("destroy", false) || m.saved != nil && m.saved.Mode == planfile.Destroy:
		return flags.With("destroy", "true"), nil
	case m.saved != nil && m.saved.Mode == planfile.RefreshOnly:
		return nil, errors.New("a new refresh-only plan could record other drift than was approved; make a new plan")
	case !refresh:
		flags = flags.With("refresh", "false")
	}
	return flags.With("replace", m.Replacements()...), nil
}

const unsetVariable = "No value for required variable"

var errPrompted = errors.New("a value typed at a prompt cannot be given to a new plan; pass it with -var or as a TF_VAR_, and run this again")

// plan makes a plan, showing only its errors.
func (m *resumption) plan(flags cmdline.Flags) (*newPlan, error) {
	path, err := m.scratchFile("new.tfplan", nil)
	if err != nil {
		return nil, err
	}
	c := m.compose("plan", flags.With("input", "false").With("out", path))
	if m.saved != nil {
		c.env = m.withCoderEnv(c.env, m.saved)
	}
	w := m.console.WatchErrors()
	_, stderr := m.console.Files()
	exit, err := m.start(c, proc.Command{Stdout: proc.Output{To: w.Stdout}, Stderr: proc.Output{To: w.Stderr, Like: stderr}})
	m.first.planErrors = w.Transcript().Errors
	switch {
	case err != nil:
		return nil, err
	case m.supervisor.Interrupted():
		return nil, proc.ErrInterrupted
	case slices.ContainsFunc(m.first.planErrors, func(d rules.Diagnostic) bool { return d.Summary == unsetVariable }):
		return nil, errPrompted
	case exit.Code != 0:
		return nil, errors.New("planning again failed, with the errors above, so nothing more was applied")
	}
	p := &newPlan{path: path, flags: flags}
	// An encrypted plan can still be shown and applied.
	if p.file, err = planfile.Open(path); err == nil || errors.Is(err, planfile.ErrOpaque) && m.saved == nil {
		p.Plan, err = m.readPlan(path)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the new plan: %w", err)
	}
	return p, nil
}

func (r *run) readPlan(path string) (*rules.Plan, error) {
	text, err := r.queryJSON(r.compose("show -json", r.keyVariables(), path))
	if err != nil {
		return nil, err
	}
	return rules.ParsePlan(bytes.NewReader(text))
}

// applyCall applies a new plan as the user's apply was to run.
func (m *resumption) applyCall(next *newPlan) (call, error) {
	flags := slices.Concat(m.operationFlags(), m.cmd.Flags.Only("input", "backup", "auto-approve"))
	if next.file == nil {
		return m.compose("apply", slices.Concat(flags, m.keyVariables()), next.path), nil
	}
	// Ephemeral values are in no plan, so they are given again. Versions that
	// have none refuse any variable beside a plan file.
	ephemeral, err := next.file.Ephemeral()
	if err != nil {
		return call{}, fmt.Errorf("cannot read the new plan: %w", err)
	}
	if len(ephemeral) > 0 {
		flags = slices.Concat(flags, next.flags.Only("var", "var-file"))
	} else {
		flags = slices.Concat(flags, m.keyVariables())
	}
	return m.compose("apply", flags, next.path), nil
}

// updateOutputs stores the outputs that a narrowed apply leaves out. Terraform
// works them out in a refresh-only plan; applying that would store drift too.
func (m *resumption) updateOutputs() error {
	if len(m.leftOut) == 0 {
		return nil
	}
	p, err := m.plan(m.flags.Without("replace", "refresh", "destroy").With("refresh-only", "true"))
	if err != nil {
		return err
	}
	if p.file == nil {
		return planfile.ErrOpaque
	}
	planned, err := stateOf(p.file)
	if err != nil {
		return err
	}
	snap, err := m.readState()
	if err != nil {
		return err
	}
	if snap.State == nil || planned == nil || planned.Serial != snap.Serial {
		return errors.New("someone else wrote the state in the meantime")
	}
	data, changed := snap.CopyOutputs(planned, m.leftOut)
	if len(changed) == 0 {
		return nil
	}
	if _, err := m.writeState(snap, data); err != nil {
		return err
	}
	for _, name := range changed {
		m.console.Announce("output.%s: brought up to date in the state", name)
	}
	return nil
}
