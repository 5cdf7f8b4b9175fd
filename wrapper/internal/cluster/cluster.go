// Package cluster works out the stages in which a cluster and what runs on it can be changed, when one
// plan cannot hold both. It does not run them.
//
// A provider whose host comes from a cluster that is about to change has unknown settings while Terraform
// plans, and dials localhost. [Investigate] follows that provider's block to the pending changes behind
// it. [Change.Stages] then gives the targeted commands that apply the cluster first, and that drain the
// old one if the user has asked for that.
package cluster

import (
	"errors"
	"fmt"
	"slices"

	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/internal/words"
	"tfmend/rules"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/tfcli"
	"tfmend/wrapper/internal/trace"
)

// Request is a failed run whose Kubernetes or Helm provider had no settings, and the means to look into it.
type Request struct {
	Command config.Command
	// Mode is TFMEND_CLUSTER_CHANGE.
	Mode   string
	Dir    config.Dir
	Env    config.Env
	Config *trace.Config

	Verdicts []rules.Verdict
	Progress *tfplan.Progress

	// Instances reads the state.
	Instances func() ([]tfstate.Instance, error)
	// Plan makes a plan out of the user's sight, in a file of this name, and returns it with its path.
	Plan func(name string, flags config.Flags) (*tfplan.Plan, string, error)
}

// Change is a run that changes the cluster from which one of its own providers is configured.
type Change struct {
	Request
	survey
}

// Investigate finds the pending changes behind the providers that failed.
func Investigate(r Request) (*Change, error) {
	c := &Change{Request: r, survey: survey{config: r.Config}}
	return c, c.investigate()
}

func (c *Change) investigate() (err error) {
	if c.instances, err = c.Instances(); err != nil {
		return err
	}
	c.findFailing(c.Verdicts)
	// By the time anything is applied, every setting is known.
	if c.Command.PlanFile() != "" || c.Progress.Began() {
		return nil
	}
	printed, _ := c.Progress.Plan() // only plan and apply print a plan that failed
	targets := c.candidates(printed)
	if len(targets) == 0 {
		return nil
	}
	c.findCompanions(printed, targets)
	targeted := c.commonFlags("refresh", "replace").With("target", slices.Concat(targets, c.companions)...)
	plan, _, err := c.Plan("cluster.tfplan", targeted)
	refused, _ := errors.AsType[tfcli.Failure](err)
	movesPending := slices.ContainsFunc(refused.Errors, func(d rules.Diagnostic) bool {
		return d.Summary == "Moved resource instances excluded by targeting"
	})
	switch {
	case movesPending:
		return fmt.Errorf("%s: the provider's settings come from here, "+
			"but no part can be applied first while moves are pending. Record them, then run this again:\n%s",
			words.List(targets),
			c.Commands([]Stage{{Command: "apply", Flags: c.commonFlags().With("refresh-only", "true")}}))
	case errors.Is(err, tfcli.ErrPrompted):
		return err
	case err != nil:
		return fmt.Errorf("%s: the provider's settings come from here, and it does not plan by itself: %w",
			words.List(targets), err)
	}
	c.changes = plan.Changes
	// These commands take each resource as the state has it, so only one that is
	// not there yet can be unknown to them.
	if c.Command.Name == "refresh" || c.Command.Name == "import" || c.Command.Flags.Bool("refresh-only", false) {
		c.changes = slices.DeleteFunc(c.changes, func(ch tfplan.Change) bool { return ch.Action != tfplan.Create })
	}
	return nil
}

// commonFlags returns the user's flags that every stage needs, and those named.
func (c *Change) commonFlags(more ...string) config.Flags {
	return c.Command.Flags.Only(append(more, "var", "var-file", "lock", "lock-timeout", "parallelism", "state")...)
}
