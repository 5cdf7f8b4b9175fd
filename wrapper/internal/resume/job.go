package resume

import (
	"tfmend/internal/tfstate"
	"tfmend/internal/words"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/inputs"
	"tfmend/wrapper/internal/planfile"
	"tfmend/wrapper/internal/report"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/tfcli"
)

// Job holds the user's command, and what is needed to run Terraform for it.
type Job struct {
	Terraform *tfcli.Client
	Command   config.Command
	Inputs    inputs.Frozen
	Rules     config.File
	Report    *report.Reporter
	Scratch   *state.Scratch

	// Renewed is set if the refresh command has run, and Printed holds the variables that it has set.
	Renewed bool
	Printed config.Env
	// SameAWSAccount is set if AWS has said that the new keys are for the old keys' account.
	SameAWSAccount bool
}

// runner runs Terraform for a job, with the approved inputs and the new credentials.
type runner struct {
	Job
	inputs *inputs.Approved
}

// newRunner fails if more than credentials has changed. saved is the plan file that is being applied, or nil.
func newRunner(job Job, saved *planfile.File) (runner, error) {
	approved, err := job.Inputs.Renew(saved, job.Terraform.Env, job.Printed)
	if err == nil && len(approved.Ignored) > 0 {
		job.Report.Warn("%s", words.About(words.Distinct(approved.Ignored),
			"the refresh command set it, but it is no credential; keeping the approved value"))
	}
	return runner{job, approved}, err
}

// scopeFlags are the user's flags that say what to plan, but for variables and replacements.
func (r runner) scopeFlags() config.Flags {
	given := r.Command.Flags
	flags := append(given.OfAnyOperation(), given.Only("destroy", "target", "target-file", "exclude", "exclude-file")...)
	if r.Command.Name == "destroy" {
		return flags.With("destroy", "true")
	}
	return flags
}

func (r runner) variableFlags() config.Flags { return r.Command.Flags.Only("var", "var-file") }

// plan makes a plan in the scratch directory. It also returns the addresses that the plan read.
func (r runner) plan(name string, flags config.Flags) (path string, read map[string]bool, err error) {
	if path, err = r.Scratch.File(name, nil); err != nil {
		return "", nil, err
	}
	call, err := r.inputs.PlanCall(r.Scratch, flags, path)
	if err == nil {
		read, err = r.Terraform.Plan(call)
	}
	return path, read, err
}

func openPlan(path string) (file *planfile.File, plan *planfile.Plan, from *tfstate.State, err error) {
	if file, err = planfile.Open(path); err == nil {
		from, err = file.State()
	}
	if err == nil {
		plan, err = file.Plan()
	}
	return file, plan, from, err
}
