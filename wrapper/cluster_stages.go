package wrapper

import (
	"fmt"
	"slices"
	"strings"

	"tfmend/rules"
	"tfmend/wrapper/internal/cmdline"
	"tfmend/wrapper/internal/trace"
)

// stage is one of the Terraform commands that together do what the user's could not.
type stage struct {
	what    string
	notes   []string
	command string
	flags   cmdline.Flags
	// drains is set on the stage that empties a cluster.
	drains *doomed
}

func (c *clusterChange) destroys() bool {
	return c.cmd.Name == "destroy" || c.cmd.Flags.Bool("destroy", false)
}

// stages works out the sequence. It needs no record of how far an earlier run
// got: a stage that is done leaves nothing pending.
func (c *clusterChange) stages() ([]stage, error) {
	if c.destroys() {
		return c.destroyStages(), nil
	}
	var stages []stage
	pending := slices.DeleteFunc(slices.Clone(c.changes), func(ch rules.Change) bool {
		return ch.Deposed != "" || !slices.Contains(c.companions, ch.Address) || c.behind(c.suspects...).Has(ch.Address)
	})
	pending = append(c.pending(c.suspects...), pending...)
	if c.settings.ClusterChange == "drain" {
		var err error
		if stages, err = c.drainStages(); err != nil {
			return nil, err
		}
	} else if d, _ := c.findDoomed(); slices.ContainsFunc(d.clusters, func(a string) bool { return c.does(a, rules.Delete) }) {
		return nil, fmt.Errorf("deleting %s first would leave %s out of reach for good; set TFMEND_CLUSTER_CHANGE=drain",
			listed(d.clusters), listed(d.addresses()))
	}
	cluster := slices.Concat(c.viewFlags(), c.commonFlags("refresh", "replace")).With("target", addressesOf(pending)...)
	return append(stages, stage{what: "apply " + described(pending), command: "apply", flags: cluster}, c.lastStage()), nil
}

// destroyStages skips the refresh, in which a destroy plans every pending change.
func (c *clusterChange) destroyStages() []stage {
	var tokens []string
	for _, p := range c.failing {
		_, data := c.config.Behind(p)
		_, lookups := c.clustersOf(p)
		tokens = append(tokens, slices.DeleteFunc(c.stored(data), lookups.Has)...)
	}
	flags := c.ownFlags().Without("destroy", "refresh").With("refresh", "false")
	return append(c.renewal(distinct(tokens)), stage{what: "destroy", command: "destroy", flags: flags})
}

// lastStage is the user's command, with the replacements that are still owed.
func (c *clusterChange) lastStage() stage {
	flags := c.ownFlags()
	if c.cmd.Name == "import" || c.cmd.Name == "refresh" {
		return stage{command: c.cmd.Name, flags: flags}
	}
	var replace []string
	for _, f := range flags.Only("replace") {
		replace = append(replace, f.Value)
	}
	replace = slices.DeleteFunc(distinct(append(replace, c.triggered()...)), func(address string) bool {
		done := changesTo(trace.SetOf(address), c.changes)
		return slices.ContainsFunc(done, func(ch rules.Change) bool { return ch.Action != rules.Update })
	})
	what := "apply the rest"
	if len(replace) > 0 {
		what += ", replacing " + listed(replace)
	}
	return stage{what: what, command: "apply", flags: flags.Without("replace").With("replace", replace...)}
}

// ownFlags are the user's flags, less those that only plan has.
func (c *clusterChange) ownFlags() cmdline.Flags {
	return c.cmd.Flags.Without("out", "detailed-exitcode", "generate-config-out")
}

// viewFlags are the user's flags on how to ask and to report.
func (c *clusterChange) viewFlags() cmdline.Flags {
	return c.cmd.Flags.Only("auto-approve", "input", "json", "no-color", "compact-warnings", "backup")
}

// obstacle says why tfmend leaves the stages to the user, or returns "".
func (c *clusterChange) obstacle() string {
	const byHand = "; by hand:"
	modes := "TFMEND_CLUSTER_CHANGE=stage makes apply take the cluster first and then the rest"
	if d, _ := c.findDoomed(); len(d.workloads) > 0 {
		modes += ", abandoning what is on the old cluster; TFMEND_CLUSTER_CHANGE=drain destroys that first"
	}
	switch mode := c.settings.ClusterChange; {
	case c.destroys():
		return "nothing was changed. Without a refresh, destroy reaches the cluster as it is now:"
	case c.cmd.Name != "apply" && c.cmd.Name != "plan" || c.cmd.Flags.Bool("refresh-only", false):
		return "nothing was changed. The cluster must be created first:"
	case mode == "" || mode == "explain":
		return "nothing was changed. " + modes + byHand
	case c.cmd.Name == "plan":
		return "no one plan can hold this. With TFMEND_CLUSTER_CHANGE=" + mode + ", apply without a saved plan runs these stages" + byHand
	case slices.ContainsFunc(c.first.verdicts, func(v rules.Verdict) bool { return v.Rule != rules.ProviderUnconfigured }):
		return "not staging: the run has other errors too. Once they are put right, apply again" + byHand
	default:
		return ""
	}
}

// outline shows the whole sequence.
func outline(stages []stage) string {
	var text strings.Builder
	for i, s := range stages {
		fmt.Fprintf(&text, "  %d. %s\n", i+1, s.what)
		for _, note := range s.notes {
			fmt.Fprintf(&text, "     %s\n", note)
		}
	}
	return text.String()
}
