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
	"strings"

	"tfmend/internal/shell"
	"tfmend/internal/tfplan"
	"tfmend/internal/words"
	"tfmend/rules"
	"tfmend/wrapper/internal/inputs"
	"tfmend/wrapper/internal/tfcli"
	"tfmend/wrapper/internal/trace"
)

// Change is a run that changes the cluster from which one of its own providers is configured.
type Change struct {
	Request
	*survey
}

// Investigate finds the pending changes behind the providers that failed.
func Investigate(r Request) (*Change, error) {
	c := &Change{r, &survey{}}
	sources, err := r.Terraform.Dir.Sources()
	if err == nil {
		c.config, err = trace.Load(sources)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the configuration: %w", err)
	}
	if c.instances, err = r.readInstances(); err != nil {
		return nil, err
	}
	c.findFailing(r.Verdicts)
	// By the time anything is applied, every setting is known.
	if r.Command.PlanFile() != "" || r.Progress.Began() {
		return c, nil
	}
	return c, c.planPending()
}

// planPending makes a targeted plan of what the providers' settings come from.
func (c *Change) planPending() error {
	printed, _ := c.Progress.Plan() // only plan and apply print a plan that failed
	targets := c.candidates(printed)
	if len(targets) == 0 {
		return nil
	}
	if printed != nil {
		c.findCompanions(printed.Changes, targets)
	}
	targeted := c.commonFlags("refresh", "replace").With("target", slices.Concat(targets, c.companions)...)
	plan, _, err := c.plan("cluster.tfplan", targeted)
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

// Causes returns the verdicts with each error's cause in place of the rule's general
// advice. It also reports whether a pending change is behind them all.
func (c *Change) Causes() (verdicts []rules.Verdict, all bool) {
	verdicts, all = slices.Clone(c.Verdicts), true
	known := map[string]string{}
	for i, v := range verdicts {
		if !v.Asks(rules.Staging) {
			continue
		}
		providers := c.blamed(v)
		key := fmt.Sprint(providers)
		if known[key] == "" {
			pending := c.pending(providers...)
			if known[key] = pendingCause(pending); len(pending) == 0 {
				known[key], all = otherCause(c.config, providers, c.Terraform.Env), false
			}
		}
		verdicts[i].Advice = known[key]
	}
	return verdicts, all
}

// Stages works out the sequence. It needs no record of how far an earlier run
// got: a stage that is done leaves nothing pending.
func (c *Change) Stages() (stages []Stage, err error) {
	if c.destroys() {
		return destroyStages(c.Request, c.survey), nil
	}
	deleted := func(address string) bool { return does(c.changes, address, tfplan.Delete) }
	if c.Mode == "drain" {
		if stages, err = drainStages(c.Request, c.survey); err != nil {
			return nil, err
		}
	} else if d, _ := findDrain(c.survey); slices.ContainsFunc(d.clusters, deleted) {
		return nil, fmt.Errorf("deleting %s first would leave %s out of reach for good; "+
			"set TFMEND_CLUSTER_CHANGE=drain", words.List(d.clusters), words.List(d.addresses()))
	}
	return append(stages, clusterStage(c.Request, c.survey), lastStage(c.Request, c.survey)), nil
}

// Call returns the call that runs a stage. A drain is checked again first. If there is no
// prompt, the checked plan is applied in place of the stage's command: any later write makes that stale.
func (c *Change) Call(s Stage) (tfcli.Call, error) {
	call := c.Terraform.Compose(s.Command, s.Flags)
	if s.drains == nil {
		return call, nil
	}
	if c.Command.Flags.Bool("auto-approve", false) {
		path, err := s.drains.plan(c.Request)
		if err == nil {
			call, err = inputs.AsGiven(c.Terraform, c.config).ApplyCall(c.Scratch, c.Command.Flags, path, nil)
		}
		if err != nil {
			return call, err
		}
	}
	return call, s.drains.checkCurrent(c.Request)
}

// Obstacle says why tfmend leaves the stages to the user, or returns "".
func (c *Change) Obstacle() string {
	const byHand = "; by hand:"
	modes := "TFMEND_CLUSTER_CHANGE=stage makes apply take the cluster first and then the rest"
	if d, _ := findDrain(c.survey); len(d.workloads) > 0 {
		modes += ", abandoning what is on the old cluster; TFMEND_CLUSTER_CHANGE=drain destroys that first"
	}
	switch mode := c.Mode; {
	case c.destroys():
		return "nothing was changed. Without a refresh, destroy reaches the cluster as it is now:"
	case c.Command.Name != "apply" && c.Command.Name != "plan" || c.Command.Flags.Bool("refresh-only", false):
		return "nothing was changed. The cluster must be created first:"
	case mode == "" || mode == "explain":
		return "nothing was changed. " + modes + byHand
	case c.Command.Name == "plan":
		return "no one plan can hold this. With TFMEND_CLUSTER_CHANGE=" + mode +
			", apply without a saved plan runs these stages" + byHand
	case slices.ContainsFunc(c.Verdicts, func(v rules.Verdict) bool { return !v.Asks(rules.Staging) }):
		return "not staging: the run has other errors too. Once they are put right, apply again" + byHand
	default:
		return ""
	}
}

// Outline gives the cause, and shows the whole sequence.
func (c *Change) Outline(stages []Stage) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s; applying in %d stages:\n", pendingCause(c.pending(c.suspects...)), len(stages))
	for i, s := range stages {
		fmt.Fprintf(&text, "  %d. %s\n", i+1, s.What)
		for _, note := range s.notes {
			fmt.Fprintf(&text, "     %s\n", note)
		}
	}
	return text.String()
}

// Commands writes stages for a person to paste into a shell.
func (c *Change) Commands(stages []Stage) string {
	var lines, withheld []string
	for _, s := range stages {
		for _, note := range s.notes {
			lines = append(lines, "  # destroys "+note)
		}
		for _, flags := range inBatches(s.Flags.Without("json", "input")) {
			shown, secret := flags.Shown(c.config.Public)
			line := "  " + c.Terraform.Dir.CommandLine(s.Command) + shown
			withheld = append(withheld, secret...)
			if s.Command == "import" {
				line += " " + shell.Quote(c.Command.Operands...)
			}
			lines = append(lines, line)
		}
	}
	if len(withheld) > 0 {
		lines = append(lines, "a -var that may be secret is not shown: first set "+
			strings.Join(words.Distinct(withheld), ", "))
	}
	return strings.Join(lines, "\n")
}
