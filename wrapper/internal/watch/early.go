package watch

import (
	"fmt"
	"io/fs"
	"os"
	"strconv"

	"tfmend/internal/tfstate"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/repair"
)

// mayStartEarly reports whether the command is a plan that waits for a pull, and that
// can be dropped without a trace.
func mayStartEarly(job Job) bool {
	flags, store := job.Command.Flags, job.Store
	pulls := store.Unlocated == nil && store.Path == "" && !store.Hosted() && job.Rules.ChecksState()
	if job.Command.Name != "plan" || !pulls {
		return false
	}
	// A plan file can be taken back only if it is an ordinary file, and a held pipe serves one call at a time.
	out := planOut(job)
	return !mayPrompt(job) && (out == nil || out.Mode().IsRegular()) && len(job.Terraform.Pipes) == 0 &&
		len(flags.Only("generate-config-out", "json-into")) == 0
}

// mayPrompt reports whether Terraform may ask for a variable, and use up an answer.
func mayPrompt(job Job) bool {
	input, err := strconv.ParseBool(job.Terraform.Env.Get("TF_INPUT"))
	if err == nil && !input || !job.Command.Flags.Bool("input", true) || job.Command.Flags.Bool("json", false) {
		return false
	}
	stdin, _ := os.Stdin.Stat() // SameFile is false for nil
	null, _ := os.Stat(os.DevNull)
	return !os.SameFile(stdin, null)
}

// planOut returns what is at the path of the plan's -out, or nil.
func planOut(job Job) fs.FileInfo {
	if out := job.Command.Flags.Value("out"); out != "" {
		if info, err := os.Lstat(job.Terraform.Dir.Path(out)); err == nil {
			return info
		}
	}
	return nil
}

// planEarly runs the plan behind a gate while it checks the state, so that the pull
// adds nothing to its time. If the state needs repairing, the plan is dropped unseen:
// it counts as no attempt, and kept is false.
func (f flow) planEarly() (_ Attempt, kept bool, _ error) {
	supervisor, earlier := f.job.Terraform.Supervisor, planOut(f.job)
	gate, run := proc.NewGate(), f.run
	run.tf = run.tf.Behind(gate)
	var a Attempt
	ended := make(chan error)
	go func(l launch) {
		var err error
		a, err = run.attempt(l)
		ended <- err
	}(f.unchecked(0))

	before, stands := f.check.besidePlan(f.job.Terraform.Env.Get("TF_WORKSPACE") != "")
	// After the user's interrupt nothing starts again, and they must see how Terraform ended.
	shown := stands || supervisor.Interrupted()
	if shown {
		gate.Open()
	} else {
		gate.Shut()
	}
	err := <-ended
	a.Before = before
	if stands {
		return a, true, err
	}
	if isNewer(planOut(f.job), earlier) {
		if err := os.Remove(f.job.Terraform.Dir.Path(f.job.Command.Flags.Value("out"))); err != nil {
			return a, false, fmt.Errorf("cannot remove a plan made from an unchecked state; do not apply it: %w", err)
		}
	}
	if err == nil && supervisor.Interrupted() && (!shown || !a.Failed()) {
		err = proc.ErrInterrupted
	}
	return a, shown, err
}

// besidePlan checks the state and writes nothing. It reports whether a plan that runs
// meanwhile can stand. named is set if the workspace comes from TF_WORKSPACE.
func (c *checker) besidePlan(named bool) (_ *tfstate.State, stands bool) {
	snap, err := c.store.Read()
	switch {
	case err != nil && c.supervisor.Interrupted():
		return nil, false
	// Such a workspace may not exist yet. Most backends then make an empty state under
	// the lock, even for a pull, so that one of the two commands may have failed the other.
	case named && (err != nil || snap.State != nil && snap.Serial <= 1 && len(snap.Objects()) == 0):
		return nil, false
	case err != nil:
		c.stepAside("the state", err)
		return nil, true
	}
	edits, journals := repair.FindDamage(c.store, snap, c.rules, nil)
	if c.observe {
		c.wouldMend(edits)
	}
	// With a journal left, the plan starts again: a journal may be removed only by a
	// command that got the lock after the journal was found.
	return snap.State, c.observe || len(edits)+len(journals) == 0
}
