package cluster

import (
	"fmt"
	"slices"
	"strings"

	"tfmend/internal/tfplan"
	"tfmend/internal/words"
	"tfmend/rules"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/trace"
)

// Stage is one of the Terraform commands that together do what the user's could not.
type Stage struct {
	// What says what it does, to a person.
	What    string
	Command string
	Flags   config.Flags

	// notes name the objects that it destroys and that may hold data.
	notes []string
	// drains is set on the stage that empties a cluster.
	drains *drain
}

func (c *Change) destroys() bool {
	return c.Command.Name == "destroy" || c.Command.Flags.Bool("destroy", false)
}

// Stages works out the sequence. It needs no record of how far an earlier run
// got: a stage that is done leaves nothing pending.
func (c *Change) Stages() ([]Stage, error) {
	if c.destroys() {
		return c.destroyStages(), nil
	}
	var stages []Stage
	pending := slices.DeleteFunc(slices.Clone(c.changes), func(ch tfplan.Change) bool {
		return ch.Deposed != "" || !slices.Contains(c.companions, ch.Address) || c.behind(c.suspects...).Has(ch.Address)
	})
	pending = append(c.pending(c.suspects...), pending...)
	deleted := func(a string) bool { return c.does(a, tfplan.Delete) }
	if c.Mode == "drain" {
		var err error
		if stages, err = c.drainStages(); err != nil {
			return nil, err
		}
	} else if d, _ := c.findDrain(); slices.ContainsFunc(d.clusters, deleted) {
		return nil, fmt.Errorf("deleting %s first would leave %s out of reach for good; "+
			"set TFMEND_CLUSTER_CHANGE=drain", words.List(d.clusters), words.List(d.addresses()))
	}
	cluster := slices.Concat(c.viewFlags(), c.commonFlags("refresh", "replace")).With("target", addressesOf(pending)...)
	first := Stage{What: "apply " + described(pending), Command: "apply", Flags: cluster}
	return append(stages, first, c.lastStage()), nil
}

// destroyStages skips the refresh, in which a destroy plans every pending change.
func (c *Change) destroyStages() []Stage {
	var tokens []string
	for _, p := range c.failing {
		_, data := c.config.Behind(p)
		_, lookups := c.clustersOf(p)
		tokens = append(tokens, slices.DeleteFunc(c.stored(data), lookups.Has)...)
	}
	flags := c.ownFlags().Without("destroy", "refresh").With("refresh", "false")
	return append(c.renewal(words.Distinct(tokens)), Stage{What: "destroy", Command: "destroy", Flags: flags})
}

// lastStage is the user's command, with the replacements that are still pending.
func (c *Change) lastStage() Stage {
	flags := c.ownFlags()
	if c.Command.Name == "import" || c.Command.Name == "refresh" {
		return Stage{Command: c.Command.Name, Flags: flags}
	}
	var replace []string
	for _, f := range flags.Only("replace") {
		replace = append(replace, f.Value)
	}
	replace = slices.DeleteFunc(words.Distinct(append(replace, c.triggered()...)), func(address string) bool {
		done := changesTo(trace.SetOf(address), c.changes)
		return slices.ContainsFunc(done, func(ch tfplan.Change) bool { return ch.Action != tfplan.Update })
	})
	what := "apply the rest"
	if len(replace) > 0 {
		what += ", replacing " + words.List(replace)
	}
	return Stage{What: what, Command: "apply", Flags: flags.Without("replace").With("replace", replace...)}
}

// ownFlags are the user's flags, less those that only plan has.
func (c *Change) ownFlags() config.Flags {
	return c.Command.Flags.Without("out", "detailed-exitcode", "generate-config-out")
}

// viewFlags are the user's flags on how to ask and to report.
func (c *Change) viewFlags() config.Flags {
	return c.Command.Flags.Only("auto-approve", "input", "json", "no-color", "compact-warnings", "backup")
}

// Obstacle says why tfmend leaves the stages to the user, or returns "".
func (c *Change) Obstacle() string {
	const byHand = "; by hand:"
	modes := "TFMEND_CLUSTER_CHANGE=stage makes apply take the cluster first and then the rest"
	if d, _ := c.findDrain(); len(d.workloads) > 0 {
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
	fmt.Fprintf(&text, "%s; applying in %d stages:\n", c.cause(c.pending(c.suspects...)), len(stages))
	for i, s := range stages {
		fmt.Fprintf(&text, "  %d. %s\n", i+1, s.What)
		for _, note := range s.notes {
			fmt.Fprintf(&text, "     %s\n", note)
		}
	}
	return text.String()
}
