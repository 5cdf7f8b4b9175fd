package cluster

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/internal/words"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/planfile"
)

// drainStages returns the stages that empty the clusters which are going, once
// it has checked that they would delete nothing else.
func (c *Change) drainStages() ([]Stage, error) {
	d, err := c.findDrain()
	if err != nil {
		return nil, fmt.Errorf("%w, so it is not drained; "+
			"destroy what is on it yourself, or set TFMEND_CLUSTER_CHANGE=stage", err)
	}
	if len(d.workloads) == 0 {
		return nil, nil
	}
	if narrowing := c.Command.Flags.Only("target", "target-file", "exclude", "exclude-file"); len(narrowing) > 0 {
		return nil, fmt.Errorf("a drain deletes everything on %s, and with -%s not all of it would come back; "+
			"leave that flag out",
			words.List(d.clusters), narrowing[0].Name)
	}
	if _, err := c.planDrain(d); err != nil {
		return nil, err
	}
	what := fmt.Sprintf("destroy what is on the old %s: %s", words.List(d.clusters), words.List(d.addresses()))
	return append(c.renewal(d.tokens), Stage{
		What: what, notes: d.storage(), drains: &d,
		Command: "destroy", Flags: slices.Concat(c.viewFlags(), c.drainFlags(d)),
	}), nil
}

// renewal reads data sources again. A destroy without a refresh takes them from
// the state, where a token has usually expired long ago.
func (c *Change) renewal(data []string) []Stage {
	if data = c.keepingTheirServers(data); len(data) == 0 {
		return nil
	}
	flags := slices.Concat(c.viewFlags(), c.commonFlags(), config.Flags{{Name: "refresh-only", Bare: true}})
	what := "read " + words.List(data) + " again, for current credentials"
	return []Stage{{What: what, Command: "apply", Flags: flags.With("target", data...)}}
}

// keepingTheirServers leaves out each data source that holds a server's address
// and, read with the new variables, might hold the next cluster's.
func (c *Change) keepingTheirServers(data []string) []string {
	reread := sync.OnceValue(func() []tfstate.Instance {
		_, path, err := c.Plan("renewal.tfplan", c.commonFlags().With("refresh-only", "true").With("target", data...))
		if err != nil {
			return nil
		}
		file, err := planfile.Open(path)
		if err != nil {
			return nil
		}
		planned, _ := file.State() // what cannot be checked is not read again
		return planned.Instances()
	})
	return slices.DeleteFunc(slices.Clone(data), func(address string) bool {
		stored := attributesOf(c.instances, address)
		return len(servers(stored)) > 0 && !sameServers(stored, attributesOf(reread(), address))
	})
}

// drainFlags turns the refresh off, since that plans the cluster's change too.
func (c *Change) drainFlags(d drain) config.Flags {
	return c.commonFlags().With("refresh", "false").With("target", d.addresses()...)
}

// planDrain returns the path of a checked plan. Terraform destroys whatever
// depends on a target as well, and that may be a database.
func (c *Change) planDrain(d drain) (string, error) {
	plan, path, err := c.Plan("drain.tfplan", c.drainFlags(d).With("destroy", "true"))
	if err != nil {
		return "", fmt.Errorf("cannot drain %s: %w", words.List(d.clusters), err)
	}
	own := d.addresses()
	outside := slices.DeleteFunc(plan.Changes, func(ch tfplan.Change) bool {
		_, isOwn := slices.BinarySearch(own, ch.Address)
		return isOwn || ch.Action == tfplan.NoOp
	})
	if len(outside) > 0 {
		return "", fmt.Errorf("draining %s would also destroy %s, which is not on that cluster "+
			"but depends on something that is; "+
			"remove the dependency, or set TFMEND_CLUSTER_CHANGE=stage",
			words.List(d.clusters), strings.Join(addressesOf(outside), ", "))
	}
	return path, nil
}

// ErrOvertaken is returned for a drain that no longer fits the state.
var ErrOvertaken = errors.New("another run has changed what is on the cluster; apply again")

// Recheck checks a drain again, just before it is run; any other stage passes. The
// lock is free between stages, and another run may have put the workloads on the
// new cluster by now. If there is no prompt, it returns the path of the checked
// plan, to apply in place of the stage's Command: any later write makes that stale.
func (c *Change) Recheck(s Stage) (path string, err error) {
	if s.drains == nil {
		return "", nil
	}
	if c.Command.Flags.Bool("auto-approve", false) {
		if path, err = c.planDrain(*s.drains); err != nil {
			return "", err
		}
	}
	now, err := c.Instances()
	if err != nil {
		return "", err
	}
	stored := map[[2]string]bool{}
	for _, i := range now {
		stored[[2]string{i.Address, i.Attributes}] = true
	}
	changed := func(i tfstate.Instance) bool { return !stored[[2]string{i.Address, i.Attributes}] }
	if slices.ContainsFunc(s.drains.workloads, changed) {
		return "", ErrOvertaken
	}
	return path, nil
}
