package watch

import (
	"context"
	"fmt"

	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/credentials"
	"tfmend/wrapper/internal/inputs"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/report"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/tfcli"
)

// Settings are those of tfmend's variables that bear on a command.
type Settings struct {
	Retries       int
	Observe       bool
	ClusterChange string
	Refresher     credentials.Refresher
}

// Job is the user's command, with the parts that it takes.
type Job struct {
	Settings
	Command config.Command
	// SavedPlan is the plan that the command names. If that cannot be read, it is nil and PlanErr says why.
	SavedPlan *planfile.File
	PlanErr   error
	Rules     config.File

	Terraform *tfcli.Client
	Store     *state.Store
	Report    *report.Reporter
	Scratch   *state.Scratch

	// inputs are the configuration and the variables as they were before the first attempt.
	inputs inputs.Frozen
	// session runs the refresh command, and printed holds all that this has set so far.
	session *credentials.Session
	printed config.Env
}

// canRenew reports whether there is a refresh command.
func (j *Job) canRenew() bool { return j.Refresher.Command != "" }

// hasRemoteState reports whether Terraform runs here, on a state that a backend holds.
func (j *Job) hasRemoteState() bool {
	return j.Store.Unlocated == nil && j.Store.Path == "" && !j.Store.Hosted()
}

// refresh runs the refresh command, and adds what it prints to the environment of all that follows.
func (j *Job) refresh(ctx context.Context) error {
	printed, env, err := j.session.Renew(ctx, j.Terraform.Env)
	j.printed, j.Terraform.Env = j.printed.With(printed...), env
	return err
}

// observed is the action in the record for something that TFMEND_OBSERVE kept tfmend from doing.
const observed = "observed"

// would says what TFMEND_OBSERVE keeps a rule from doing.
func (j *Job) would(rule, what string, addresses ...string) {
	j.Report.Emit(report.Event{
		Addresses: addresses, Rule: rule, Action: observed, Text: "would " + what + " (" + rule + ")",
	})
}

// readState is for a caller that has nothing to add to the error.
func (j *Job) readState() (*state.Snapshot, error) {
	snap, err := j.Store.Read()
	if err != nil {
		return nil, fmt.Errorf("cannot read the state: %w", err)
	}
	return snap, nil
}

// checkBackend fails if tfmend's own calls would reach another state than the command does, or than the apply of
// a plan that is not nil. Someone may have run init with another backend, after that plan or during any command.
func (j *Job) checkBackend(plan *planfile.File) error {
	if j.Command.Name == "init" || j.Store.Unlocated != nil {
		return nil
	}
	now, err := state.Locate(j.Terraform.Dir.Root, j.Terraform.Dir.Data, j.Store.Workspace, "")
	if err != nil {
		return fmt.Errorf("cannot tell which backend is in use: %w", err)
	}
	worked := j.Store.Location
	if plan != nil {
		if worked, err = plan.Backend(); err != nil {
			return err
		}
	}
	return worked.CheckSame(now)
}

// Outcome sums up a watched command.
type Outcome string

// The outcomes.
const (
	// Healthy means that the command succeeded and tfmend did nothing.
	Healthy Outcome = "healthy"
	// Mended means that it succeeded at once, after tfmend had edited the state.
	Mended Outcome = "mended"
	// Recovered means that it succeeded on a retry, with a renewed token, or with new keys in place of expired ones.
	Recovered Outcome = "recovered"
	// Stopped means that tfmend knew the failure, and did not get past it.
	Stopped Outcome = "stopped"
	// Failed means that no rule knew the failure.
	Failed Outcome = "failed"
)

// Result is how a watched command ended.
type Result struct {
	Exit    proc.Exit
	Outcome Outcome
}
