package wrapper

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"tfmend/rules"
	"tfmend/wrapper/internal/cmdline"
	"tfmend/wrapper/internal/planfile"
)

// drainStages returns the stages that empty the clusters which are going, once
// it has checked that they would delete nothing else.
func (c *clusterChange) drainStages() ([]stage, error) {
	d, err := c.findDoomed()
	if err != nil {
		return nil, fmt.Errorf("%w, so it is not drained; destroy what is on it yourself, or set TFMEND_CLUSTER_CHANGE=stage", err)
	}
	if len(d.workloads) == 0 {
		return nil, nil
	}
	if narrowing := c.cmd.Flags.Only("target", "target-file", "exclude", "exclude-file"); len(narrowing) > 0 {
		return nil, fmt.Errorf("a drain deletes everything on %s, and with -%s not all of it would come back; leave that flag out",
			listed(d.clusters), narrowing[0].Name)
	}
	if _, err := c.planDrain(d); err != nil {
		return nil, err
	}
	what := fmt.Sprintf("destroy what is on the old %s: %s", listed(d.clusters), listed(d.addresses()))
	return append(c.renewal(d.tokens), stage{
		what: what, notes: d.storage(), drains: &d,
		command: "destroy", flags: slices.Concat(c.viewFlags(), c.drainFlags(d)),
	}), nil
}

// renewal reads data sources again. A destroy without a refresh takes them from
// the state, where a token has usually expired long ago.
func (c *clusterChange) renewal(data []string) []stage {
	if data = c.keepingTheirServers(data); len(data) == 0 {
		return nil
	}
	flags := slices.Concat(c.viewFlags(), c.commonFlags(), cmdline.Flags{{Name: "refresh-only", Bare: true}})
	return []stage{{what: "read " + listed(data) + " again, for current credentials", command: "apply", flags: flags.With("target", data...)}}
}

// keepingTheirServers leaves out each data source that holds a server's address
// and, read with the new variables, might hold the next cluster's.
func (c *clusterChange) keepingTheirServers(data []string) []string {
	reread := sync.OnceValue(func() []rules.Instance {
		_, path, err := c.planUnseen("renewal.tfplan", c.commonFlags().With("refresh-only", "true").With("target", data...))
		if err != nil {
			return nil
		}
		file, err := planfile.Open(path)
		if err != nil {
			return nil
		}
		planned, _ := stateOf(file) // what cannot be checked is not read again
		return planned.Instances()
	})
	return slices.DeleteFunc(slices.Clone(data), func(address string) bool {
		stored := attributesOf(c.instances, address)
		return len(servers(stored)) > 0 && !sameServers(stored, attributesOf(reread(), address))
	})
}

// drainFlags turns the refresh off, since that plans the cluster's change too.
func (c *clusterChange) drainFlags(d doomed) cmdline.Flags {
	return c.commonFlags().With("refresh", "false").With("target", d.addresses()...)
}

// planDrain returns the path of a checked plan. Terraform destroys whatever
// depends on a target as well, and that may be a database.
func (c *clusterChange) planDrain(d doomed) (string, error) {
	plan, path, err := c.planUnseen("drain.tfplan", c.drainFlags(d).With("destroy", "true"))
	if err != nil {
		return "", fmt.Errorf("cannot drain %s: %w", listed(d.clusters), err)
	}
	own := d.addresses()
	outside := slices.DeleteFunc(plan.Changes, func(ch rules.Change) bool {
		_, isOwn := slices.BinarySearch(own, ch.Address)
		return isOwn || ch.Action == rules.Keep
	})
	if len(outside) > 0 {
		return "", fmt.Errorf("draining %s would also destroy %s, which is not on that cluster but depends on something that is; "+
			"remove the dependency, or set TFMEND_CLUSTER_CHANGE=stage", listed(d.clusters), strings.Join(addressesOf(outside), ", "))
	}
	return path, nil
}

var errOvertaken = errors.New("another run has changed what is on the cluster; apply again")

// drainCall checks the drain again, as late as it can. The lock is free between
// stages, and another run may have put the workloads on the new cluster by now.
// Without a prompt the checked plan itself is applied, which any later write
// makes stale.
func (c *clusterChange) drainCall(s stage) (call, error) {
	var path string
	if c.cmd.Flags.Bool("auto-approve", false) {
		var err error
		if path, err = c.planDrain(*s.drains); err != nil {
			return call{}, err
		}
	}
	now, err := c.readInstances()
	if err != nil {
		return call{}, err
	}
	stored := map[[2]string]bool{}
	for _, i := range now {
		stored[[2]string{i.Address, i.Attributes}] = true
	}
	if slices.ContainsFunc(s.drains.workloads, func(i rules.Instance) bool { return !stored[[2]string{i.Address, i.Attributes}] }) {
		return call{}, errOvertaken
	}
	if path == "" {
		return c.compose(s.command, s.flags), nil
	}
	file, err := planfile.Open(path)
	if err != nil && !errors.Is(err, planfile.ErrOpaque) {
		return call{}, fmt.Errorf("cannot read its plan: %w", err)
	}
	return (&resumption{run: c.run}).applyCall(&newPlan{file: file, path: path, flags: s.flags})
}
