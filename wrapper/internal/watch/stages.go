package watch

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/rules"
	"tfmend/wrapper/internal/cluster"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/inputs"
	"tfmend/wrapper/internal/output"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/report"
	"tfmend/wrapper/internal/rescue"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/tfcli"
	"tfmend/wrapper/internal/trace"
)

// stager recovers a run that changes the cluster from which one of its own
// providers is configured. Package cluster works out the stages, and this runs them.
type stager struct {
	tf      *tfcli.Client
	command config.Command
	mode    string
	report  *report.Reporter
	scratch *state.Scratch
	check   *checker
	run     runner
	repair  repairer
	advise  adviser
	giveUp  func(Attempt) rescue.Unfinished
}

// changeCluster returns the attempt that decides the exit code.
func (s stager) changeCluster(first Attempt) Attempt {
	sources, err := s.tf.Dir.Sources()
	var conf *trace.Config
	if err == nil {
		conf, err = trace.Load(sources)
	}
	if err != nil {
		s.advise.stopped(first, rescue.Unfinished{}, fmt.Errorf("cannot read the configuration: %w", err))
		return first
	}
	change, err := cluster.Investigate(cluster.Request{
		Command: s.command, Mode: s.mode, Dir: s.tf.Dir, Env: s.tf.Env, Config: conf,
		Verdicts: first.Verdicts, Progress: first.Progress, Instances: s.instances, Plan: s.planUnseen,
	})
	if err != nil {
		s.advise.stopped(first, rescue.Unfinished{}, err)
		return first
	}
	causes, pending := change.Causes()
	var stages []cluster.Stage
	if pending {
		stages, err = change.Stages()
	}
	if pending && err == nil && change.Obstacle() == "" {
		at := slices.IndexFunc(first.Verdicts, func(v rules.Verdict) bool { return v.Asks(rules.Staging) })
		rule := first.Verdicts[at].Rule
		s.report.Emit(report.Event{Rule: rule, Action: "staged", Text: change.Outline(stages)})
		return s.runStages(first, change, stages)
	}
	s.advise.onVerdicts(first, causes, rescue.Unfinished{})
	if err != nil {
		s.report.Fail("not retrying: %v; nothing was changed", err)
	} else if pending {
		s.report.Fail("%s\n%s", change.Obstacle(), change.Commands(stages))
	}
	return first
}

func (s stager) instances() ([]tfstate.Instance, error) {
	snap, err := s.repair.store.Read()
	if err != nil {
		return nil, fmt.Errorf("cannot read the state: %w", err)
	}
	return snap.Instances(), nil
}

// planUnseen makes a plan in the scratch directory.
func (s stager) planUnseen(name string, flags config.Flags) (*tfplan.Plan, string, error) {
	path, err := s.scratch.File(name, nil)
	if err == nil {
		_, err = s.tf.Plan(s.tf.PlanCall(flags, path))
	}
	var text []byte
	if err == nil {
		text, err = s.tf.ShowPlan(path)
	}
	if s.tf.Supervisor.Interrupted() {
		err = proc.ErrInterrupted
	}
	if err != nil {
		return nil, "", err
	}
	plan, err := tfplan.Parse(bytes.NewReader(text))
	return plan, path, err
}

// runStages returns the last stage, or the one that failed.
func (s stager) runStages(first Attempt, change *cluster.Change, stages []cluster.Stage) (last Attempt) {
	for i, stage := range stages {
		s.report.Announce("stage %d of %d: %s", i+1, len(stages), stage.What)
		next, err := s.runStage(change, stage, last.Interrupted)
		switch {
		case err != nil:
			s.report.Fail("stage %d did not start: %v", i+1, err)
			next = first
		case next.Failed():
			// Until the state is saved, another apply would fork it.
			if s.giveUp(next).Any() {
				return next
			}
		default:
			// A JSON stream reads as one run. People see each stage's plan, and its own count.
			if added, changed, destroyed := next.Progress.Finished(); s.report.Console.JSON() {
				s.report.Console.Carry(output.Counts{Add: added, Change: changed, Remove: destroyed})
			}
			last = next
			continue
		}
		if !errors.Is(err, cluster.ErrOvertaken) {
			s.report.Fail("stopped in stage %d of %d; the next apply goes on from there, or by hand:\n%s",
				i+1, len(stages), change.Commands(stages[i:]))
		}
		return next
	}
	return last
}

func (s stager) runStage(change *cluster.Change, stage cluster.Stage, interrupted bool) (Attempt, error) {
	if interrupted || s.tf.Supervisor.Interrupted() {
		return Attempt{}, proc.ErrInterrupted
	}
	l := launch{Before: s.check.mendKnownDamage(), Call: s.tf.Compose(stage.Command, stage.Flags)}
	checked, err := change.Recheck(stage)
	if err != nil {
		return Attempt{}, err
	}
	if checked != "" {
		l.Call, err = inputs.AsGiven(s.tf, change.Config).ApplyCall(s.scratch, s.command.Flags, checked, nil)
		if err != nil {
			return Attempt{}, err
		}
	}
	return s.run.attempt(l)
}
