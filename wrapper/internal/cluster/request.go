package cluster

import (
	"bytes"
	"fmt"

	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/rules"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/proc"
	"tfmend/wrapper/internal/state"
	"tfmend/wrapper/internal/tfcli"
)

// Request is a failed run whose Kubernetes or Helm provider had no settings, and the means to look into it.
type Request struct {
	Command config.Command
	// Mode is TFMEND_CLUSTER_CHANGE.
	Mode     string
	Verdicts []rules.Verdict
	Progress *tfplan.Progress

	Terraform *tfcli.Client
	Store     *state.Store
	Scratch   *state.Scratch
}

func (r Request) readInstances() ([]*tfstate.Object, error) {
	snap, err := r.Store.Read()
	if err != nil {
		return nil, fmt.Errorf("cannot read the state: %w", err)
	}
	return snap.Instances(), nil
}

// plan makes a plan out of the user's sight, in a scratch file of this name, and returns it with its path.
func (r Request) plan(name string, flags config.Flags) (*tfplan.Plan, string, error) {
	path, err := r.Scratch.File(name, nil)
	if err == nil {
		_, err = r.Terraform.Plan(r.Terraform.PlanCall(flags, path))
	}
	var text []byte
	if err == nil {
		text, err = r.Terraform.ShowPlan(path)
	}
	if r.Terraform.Supervisor.Interrupted() {
		err = proc.ErrInterrupted
	}
	if err != nil {
		return nil, "", err
	}
	plan, err := tfplan.Parse(bytes.NewReader(text))
	return plan, path, err
}

func (r Request) destroys() bool {
	return r.Command.Name == "destroy" || r.Command.Flags.Bool("destroy", false)
}

// commonFlags returns the user's flags that every stage needs, and those named.
func (r Request) commonFlags(more ...string) config.Flags {
	return r.Command.Flags.Only(append(more, "var", "var-file", "lock", "lock-timeout", "parallelism", "state")...)
}

// ownFlags are the user's flags, less those that only plan has.
func (r Request) ownFlags() config.Flags {
	return r.Command.Flags.Without("out", "detailed-exitcode", "generate-config-out")
}

// viewFlags are the user's flags on how to ask and to report.
func (r Request) viewFlags() config.Flags {
	return r.Command.Flags.Only("auto-approve", "input", "json", "no-color", "compact-warnings", "backup")
}
