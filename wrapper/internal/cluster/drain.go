package cluster

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"tfmend/internal/addr"
	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/internal/words"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/trace"
)

// drain is what is on the clusters that a run replaces or deletes.
type drain struct {
	clusters  []string
	workloads []*tfstate.Object
	// tokens are the data sources that may hold the providers' credentials.
	tokens []string
}

// findDrain decides which providers to drain. A mistake here would empty a
// cluster that is staying, so whatever is not certain is an error.
func findDrain(s *survey) (drain, error) {
	var d drain
	for _, p := range s.providers() {
		workloads := slices.DeleteFunc(slices.Clone(s.instances), func(i *tfstate.Object) bool {
			return !addr.Managed(i.Address()) || !s.runsOn(i.Address(), p)
		})
		if len(workloads) == 0 {
			continue
		}
		clusters, _ := clustersOf(s, p)
		leaving := going(s.changes, clusters)
		doubtful := leaving
		if len(leaving) == 0 {
			if doubtful = mayMove(s, p, clusters); len(doubtful) == 0 {
				continue
			}
		}
		gate := slices.ContainsFunc(leaving, func(address string) bool { return isGate(s, address) })
		if len(leaving) == 0 || len(leaving) != len(clusters) || gate || !unreachable(s, p, workloads) {
			return d, fmt.Errorf("cannot tell whether %s takes %s to another cluster", words.List(doubtful), p)
		}
		d.tokens = append(d.tokens, tokenSources(s, p)...)
		d.clusters, d.workloads = append(d.clusters, leaving...), append(d.workloads, workloads...)
	}
	d.clusters, d.tokens = words.Distinct(d.clusters), words.Distinct(d.tokens)
	return d, nil
}

// mayMove returns the changes that could point a provider at another cluster,
// though none of those found for it is going.
func mayMove(s *survey, p addr.Provider, clusters []string) []string {
	origins, _ := trace.ClusterSources(s.config, p)
	switch {
	case len(clusters) == 0:
		created := slices.DeleteFunc(addressesOf(changesTo(origins, s.changes)), func(a string) bool {
			return !does(s.changes, a, tfplan.Create)
		})
		return append(going(s.changes, s.stored(slices.Concat(origins, s.behind(p)))), created...)
	case isStandIn(clusters[0]):
		// What was found as the cluster may only pass on the address of a machine that is replaced.
		return going(s.changes, slices.DeleteFunc(s.stored(origins), isStandIn))
	default:
		return nil
	}
}

// unreachable confirms by the failed run what the references suggest, since a
// condition may lead the provider elsewhere. Either the provider failed, or it
// was never asked because all its resources wait for one that did.
func unreachable(s *survey, p addr.Provider, workloads []*tfstate.Object) bool {
	fails := func(resource string) bool { return s.runsOn(resource, s.failing...) }
	independent := func(i *tfstate.Object) bool { return !slices.ContainsFunc(i.Dependencies(), fails) }
	return slices.Contains(s.failing, p) || !slices.ContainsFunc(workloads, independent)
}

func (d drain) addresses() (addresses []string) {
	for _, i := range d.workloads {
		addresses = append(addresses, i.Address())
	}
	return words.Distinct(addresses)
}

// storage names the workloads whose deletion can take data with it.
func (d drain) storage() (lines []string) {
	for _, i := range d.workloads {
		attributes, typ := i.Attribute(""), strings.TrimSuffix(i.Type(), "_v1")
		kind, name := strings.TrimPrefix(typ, "kubernetes_"), attributes.Get("metadata.0.name").Str
		switch typ {
		case "kubernetes_manifest":
			kind, name = attributes.Get("manifest.value.kind").Str, attributes.Get("manifest.value.metadata.name").Str
		case "kubectl_manifest":
			kind, name = attributes.Get("kind").Str, attributes.Get("name").Str
		case "helm_release":
			name = attributes.Get("name").Str
		}
		if words := map[string]string{
			"namespace":             "the namespace %q, with everything in it",
			"persistentvolume":      "the volume %q",
			"persistentvolumeclaim": "the volume claim %q",
			"statefulset":           "the stateful set %q, whose volumes may go with it",
			"helmrelease":           "the release %q, with any volumes of its chart",
		}[strings.ToLower(strings.ReplaceAll(kind, "_", ""))]; words != "" {
			lines = append(lines, i.Address()+": "+fmt.Sprintf(words, name))
		}
	}
	return lines
}

// flags turns the refresh off, since that plans the cluster's change too.
func (d drain) flags(r Request) config.Flags {
	return r.commonFlags().With("refresh", "false").With("target", d.addresses()...)
}

// plan returns the path of a checked plan. Terraform destroys whatever
// depends on a target as well, and that may be a database.
func (d drain) plan(r Request) (string, error) {
	plan, path, err := r.plan("drain.tfplan", d.flags(r).With("destroy", "true"))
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

// checkCurrent fails unless each workload is still stored as it was. The lock is free
// between stages, and another run may have put the workloads on the new cluster.
func (d drain) checkCurrent(r Request) error {
	now, err := r.readInstances()
	if err != nil {
		return err
	}
	stored := map[[2]string]bool{}
	for _, i := range now {
		stored[[2]string{i.Address(), i.Attribute("").Raw}] = true
	}
	changed := func(i *tfstate.Object) bool { return !stored[[2]string{i.Address(), i.Attribute("").Raw}] }
	if slices.ContainsFunc(d.workloads, changed) {
		return ErrOvertaken
	}
	return nil
}
