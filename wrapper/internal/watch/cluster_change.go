package watch

import (
	"errors"

	"tfmend/rules"
	"tfmend/wrapper/internal/cluster"
	"tfmend/wrapper/internal/output"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/report"
	"tfmend/wrapper/internal/rescue"
)

// changeCluster recovers a run that changes the cluster from which one of its own providers is configured.
// Package cluster works out the stages, and this runs them. It returns the attempt that decides the exit code.
func changeCluster(run *runner, first Attempt) Attempt {
	job := run.Job
	change, err := cluster.Investigate(cluster.Request{
		Command: job.Command, Mode: job.ClusterChange, Terraform: job.Terraform, Store: job.Store, Scratch: job.Scratch,
		Verdicts: first.Verdicts, Progress: first.Progress,
	})
	if err != nil {
		explainStop(job, first, first.left, err)
		return first
	}
	causes, pending := change.Causes()
	var stages []cluster.Stage
	if pending {
		stages, err = change.Stages()
	}
	if pending && err == nil && change.Obstacle() == "" {
		rule := first.ruleAsking(rules.Staging)
		job.Report.Emit(report.Event{Rule: rule, Action: "staged", Text: change.Outline(stages)})
		return runStages(run, first, change, stages)
	}
	explainVerdicts(job, first, causes, rescue.Unfinished{})
	if err != nil {
		job.Report.Fail("not retrying: %v; nothing was changed", err)
	} else if pending {
		job.Report.Fail("%s\n%s", change.Obstacle(), change.Commands(stages))
	}
	return first
}

// runStages returns the last stage, or the one that failed.
func runStages(run *runner, first Attempt, change *cluster.Change, stages []cluster.Stage) (last Attempt) {
	for i, stage := range stages {
		run.Report.Announce("stage %d of %d: %s", i+1, len(stages), stage.What)
		next, err := runStage(run, change, stage, last.Interrupted)
		switch {
		case err != nil:
			run.Report.Fail("stage %d did not start: %v", i+1, err)
			next = first
		case next.Failed():
			// Until the state is saved, another apply would fork it.
			if !giveUp(run.Job, next) {
				return next
			}
		default:
			// A JSON stream reads as one run. People see each stage's plan, and its own count.
			if added, changed, destroyed := next.Progress.Finished(); run.Report.Console.JSON() {
				run.Report.Console.Carry(output.Counts{Add: added, Change: changed, Remove: destroyed})
			}
			last = next
			continue
		}
		if !errors.Is(err, cluster.ErrOvertaken) {
			run.Report.Fail("stopped in stage %d of %d; the next apply goes on from there, or by hand:\n%s",
				i+1, len(stages), change.Commands(stages[i:]))
		}
		return next
	}
	return last
}

func runStage(run *runner, change *cluster.Change, stage cluster.Stage, interrupted bool) (Attempt, error) {
	if interrupted || run.Terraform.Supervisor.Interrupted() {
		return Attempt{}, proc.ErrInterrupted
	}
	before := run.repairKnownDamage()
	call, err := change.Call(stage)
	if err != nil {
		return Attempt{}, err
	}
	return run.attempt(launch{Call: call, Before: before, Final: true})
}
