package cluster

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"tfmend/internal/addr"
	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/internal/words"
)

// drain is what is on the clusters that a run replaces or deletes.
type drain struct {
	clusters  []string
	workloads []tfstate.Instance
	// tokens are the data sources that may hold the providers' credentials.
	tokens []string
}

// findDrain decides which providers to drain. A mistake here would empty a
// cluster that is staying, so whatever is not certain is an error.
func (s *survey) findDrain() (drain, error) {
	var d drain
	for _, p := range s.providers() {
		workloads := s.workloads(p)
		if len(workloads) == 0 {
			continue
		}
		clusters, lookups := s.clustersOf(p)
		going := s.going(clusters)
		doubtful := going
		if len(going) == 0 {
			if doubtful = s.mayMove(p, clusters); len(doubtful) == 0 {
				continue
			}
		}
		if len(going) == 0 || len(going) != len(clusters) || slices.ContainsFunc(going, s.isGate) ||
			!s.unreachable(p, workloads) {
			return d, fmt.Errorf("cannot tell whether %s takes %s to another cluster", words.List(doubtful), p)
		}
		_, data := s.config.Behind(p)
		d.tokens = append(d.tokens, slices.DeleteFunc(s.stored(data), lookups.Has)...)
		d.clusters, d.workloads = append(d.clusters, going...), append(d.workloads, workloads...)
	}
	d.clusters, d.tokens = words.Distinct(d.clusters), words.Distinct(d.tokens)
	return d, nil
}

// mayMove returns the changes that could point a provider at another cluster,
// though none of those found for it is going.
func (s *survey) mayMove(p addr.Provider, clusters []string) []string {
	origins, _ := s.config.Origin(p)
	switch {
	case len(clusters) == 0:
		created := slices.DeleteFunc(addressesOf(changesTo(origins, s.changes)), func(a string) bool {
			return !s.does(a, tfplan.Create)
		})
		return append(s.going(s.stored(slices.Concat(origins, s.behind(p)))), created...)
	case isStandIn(clusters[0]):
		// What was found as the cluster may only pass on the address of a machine that is replaced.
		return s.going(slices.DeleteFunc(s.stored(origins), isStandIn))
	default:
		return nil
	}
}

func (s *survey) going(addresses []string) []string {
	return slices.DeleteFunc(words.Distinct(addresses), func(a string) bool {
		return !s.does(a, tfplan.Replace, tfplan.Delete)
	})
}

func (s *survey) workloads(p addr.Provider) []tfstate.Instance {
	return slices.DeleteFunc(slices.Clone(s.instances), func(i tfstate.Instance) bool {
		own, found := s.config.ProviderOf(i.Address)
		if !found {
			own, _, _ = addr.ParseProvider(i.Provider)
		}
		return own != p || !addr.Managed(i.Address)
	})
}

// unreachable confirms by the failed run what the references suggest, since a
// condition may lead the provider elsewhere. Either the provider failed, or it
// was never asked because all its resources wait for one that did.
func (s *survey) unreachable(p addr.Provider, workloads []tfstate.Instance) bool {
	fails := func(resource string) bool {
		own, _ := s.providerOf(resource)
		return slices.Contains(s.failing, own)
	}
	return slices.Contains(s.failing, p) ||
		!slices.ContainsFunc(workloads, func(i tfstate.Instance) bool {
			return !slices.ContainsFunc(i.Dependencies, fails)
		})
}

// storage names the workloads whose deletion can take data with it.
func (d drain) storage() (lines []string) {
	for _, i := range d.workloads {
		attributes, typ := gjson.Parse(i.Attributes), strings.TrimSuffix(addr.Type(i.Address), "_v1")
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
			lines = append(lines, i.Address+": "+fmt.Sprintf(words, name))
		}
	}
	return lines
}

func (d drain) addresses() (addresses []string) {
	for _, i := range d.workloads {
		addresses = append(addresses, i.Address)
	}
	return words.Distinct(addresses)
}
