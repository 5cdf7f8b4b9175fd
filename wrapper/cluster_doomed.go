package wrapper

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"tfmend/rules"
	"tfmend/wrapper/internal/trace"
)

// doomed is what is on the clusters that a run replaces or deletes.
type doomed struct {
	clusters  []string
	workloads []rules.Instance
	// tokens are the data sources that may hold the providers' credentials.
	tokens []string
}

// findDoomed decides which providers to drain. A mistake here would empty a
// cluster that is staying, so whatever is not certain is an error.
func (s *survey) findDoomed() (doomed, error) {
	var d doomed
	for _, p := range s.providers() {
		workloads := s.workloads(p)
		if len(workloads) == 0 {
			continue
		}
		clusters, lookups := s.clustersOf(p)
		going := s.going(clusters)
		if len(clusters) == 0 {
			origins, _ := s.config.Origin(p)
			going = s.going(append(s.stored(origins), slices.DeleteFunc(s.stored(s.behind(p)), func(a string) bool {
				return !isCluster(a) && !isStandIn(a)
			})...))
		}
		if len(going) == 0 {
			continue
		}
		if len(going) != len(clusters) || !s.unreachable(p, workloads) {
			return d, fmt.Errorf("cannot tell whether %s is the cluster that %s talks to", listed(going), p)
		}
		_, data := s.config.Behind(p)
		d.tokens = append(d.tokens, slices.DeleteFunc(s.stored(data), lookups.Has)...)
		d.clusters, d.workloads = append(d.clusters, going...), append(d.workloads, workloads...)
	}
	d.clusters, d.tokens = distinct(d.clusters), distinct(d.tokens)
	return d, nil
}

func (s *survey) going(addresses []string) []string {
	return slices.DeleteFunc(distinct(addresses), func(a string) bool { return !s.does(a, rules.Replace, rules.Delete) })
}

func (s *survey) workloads(p trace.Provider) []rules.Instance {
	return slices.DeleteFunc(slices.Clone(s.instances), func(i rules.Instance) bool {
		own, found := s.config.ProviderOf(i.Address)
		if !found {
			own, _ = trace.ParseProvider(i.Provider)
		}
		return own != p || !trace.Managed(i.Address)
	})
}

// unreachable confirms by the failed run what the references suggest, since a
// condition may lead the provider elsewhere. Either the provider failed, or it
// was never asked because all its resources wait for one that did.
func (s *survey) unreachable(p trace.Provider, workloads []rules.Instance) bool {
	fails := func(resource string) bool {
		own, _ := s.providerOf(resource)
		return slices.Contains(s.failing, own)
	}
	return slices.Contains(s.failing, p) ||
		!slices.ContainsFunc(workloads, func(i rules.Instance) bool { return !slices.ContainsFunc(i.Dependencies, fails) })
}

// clustersOf returns the instances of which one is a provider's cluster. lookups
// are data sources that, if read again, might find the next cluster instead.
func (s *survey) clustersOf(p trace.Provider) (clusters []string, lookups trace.Set) {
	origins, data := s.config.Origin(p)
	only := func(kind func(string) bool, addresses []string) []string {
		return slices.DeleteFunc(addresses, func(a string) bool { return !kind(a) })
	}
	kind := isStandIn
	if slices.ContainsFunc(append(origins.Names(), data.Names()...), isCluster) {
		kind = isCluster
	}
	if clusters = only(kind, s.stored(origins)); len(clusters) > 0 {
		return clusters, nil
	}
	// A data source may find the cluster by name, and only wait for its resource.
	for _, i := range s.instances {
		if (kind(i.Address) || isCluster(i.Address)) && slices.ContainsFunc(s.instances, func(lookup rules.Instance) bool {
			return data.Has(lookup.Address) && describeOneCluster(i, lookup)
		}) {
			clusters = append(clusters, i.Address)
		}
	}
	return only(s.behind(p).Has, distinct(clusters)), data
}

// isCluster goes by the type's name, as in aws_eks_cluster or vultr_kubernetes.
func isCluster(address string) bool {
	words := strings.Split(trace.Type(address), "_")
	if n := len(words); n > 1 && strings.Trim(words[n-1], "0123456789") == "v" {
		words = words[:n-1]
	}
	return slices.Contains([]string{"cluster", "kubernetes", "kube", "k8s"}, words[len(words)-1])
}

// isStandIn is for a cluster that a provisioner makes.
func isStandIn(address string) bool { return trace.Type(address) == "terraform_data" }

// describeOneCluster reports whether a resource and a data source have the same
// type and id, or hold the same server's address.
func describeOneCluster(resource, lookup rules.Instance) bool {
	if trace.Type(resource.Address) == trace.Type(lookup.Address) {
		id := gjson.Get(resource.Attributes, "id").Str
		return id != "" && id == gjson.Get(lookup.Attributes, "id").Str
	}
	servers := func(attributes string) []string {
		urls := regexp.MustCompile(`https://[^\s"\\]+`).FindAllString(attributes, -1)
		return slices.DeleteFunc(urls, func(url string) bool { return strings.Count(url, "/") > 2 })
	}
	known := servers(lookup.Attributes)
	return slices.ContainsFunc(servers(resource.Attributes), func(url string) bool { return slices.Contains(known, url) })
}

// storage names the workloads whose deletion can take data with it.
func (d doomed) storage() (lines []string) {
	for _, i := range d.workloads {
		attributes, typ := gjson.Parse(i.Attributes), strings.TrimSuffix(trace.Type(i.Address), "_v1")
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

func (d doomed) addresses() (addresses []string) {
	for _, i := range d.workloads {
		addresses = append(addresses, i.Address)
	}
	return distinct(addresses)
}
