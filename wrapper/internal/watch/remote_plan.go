package watch

import (
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"sync"

	"tfmend/wrapper/internal/proc"
)

// mayPlanDuringPull reports whether the command is a plan that waits for a pull, and that
// can be dropped without a trace.
func mayPlanDuringPull(job *Job) bool {
	if job.Command.Name != "plan" || !job.hasRemoteState() || !job.Rules.ChecksState() {
		return false
	}
	// A plan file can be taken back only if it is an ordinary file, and a held pipe serves one call at a time.
	out := planOut(job)
	return !mayPrompt(job) && (out == nil || out.Mode().IsRegular()) && len(job.Terraform.Pipes) == 0 &&
		len(job.Command.Flags.Only("generate-config-out", "json-into")) == 0
}

// mayPrompt reports whether Terraform may ask for a variable, and use up an answer.
func mayPrompt(job *Job) bool {
	input, err := strconv.ParseBool(job.Terraform.Env.Get("TF_INPUT"))
	if err == nil && !input || !job.Command.Flags.Bool("input", true) || job.Command.Flags.Bool("json", false) {
		return false
	}
	stdin, _ := os.Stdin.Stat() // SameFile is false for nil
	null, _ := os.Stat(os.DevNull)
	return !os.SameFile(stdin, null)
}

// planOut returns what is at the path of the plan's -out, or nil.
func planOut(job *Job) fs.FileInfo {
	if out := job.Command.Flags.Value("out"); out != "" {
		if info, err := os.Lstat(job.Terraform.Dir.Path(out)); err == nil {
			return info
		}
	}
	return nil
}

// planDuringPull runs the plan behind a gate while it checks the state, so that the pull
// adds nothing to its time. If the state needs repairing, the plan is dropped unseen:
// it counts as no attempt, and kept is false.
func planDuringPull(run *runner) (a Attempt, kept bool, err error) {
	tf, earlier, gate := run.Terraform, planOut(run.Job), proc.NewGate()
	var plan sync.WaitGroup
	plan.Go(func() { a, err = run.attempt(launch{Call: tf.AsGiven(run.Command), Gate: gate}) })

	before, stands := run.besidePlan()
	// After the user's interrupt nothing starts again, and they must see how Terraform ended.
	shown := stands || tf.Supervisor.Interrupted()
	if shown {
		gate.Open()
	} else {
		gate.Shut()
	}
	plan.Wait()
	a.Before = before
	if stands {
		return a, true, err
	}
	if isNewer(planOut(run.Job), earlier) {
		if err := os.Remove(tf.Dir.Path(run.Command.Flags.Value("out"))); err != nil {
			return a, false, fmt.Errorf("cannot remove a plan made from an unchecked state; do not apply it: %w", err)
		}
	}
	if err == nil && tf.Supervisor.Interrupted() && (!shown || !a.Failed()) {
		err = proc.ErrInterrupted
	}
	return a, shown, err
}
