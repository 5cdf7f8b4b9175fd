package cluster

import (
	"regexp"
	"slices"
	"strings"

	"tfmend/internal/addr"
	"tfmend/internal/tfplan"
	"tfmend/internal/tfstate"
	"tfmend/internal/words"
	"tfmend/wrapper/internal/trace"
)

// clustersOf returns the instances of which one is a provider's cluster. lookups
// are data sources that, if read again, might find the next cluster instead.
func clustersOf(s *survey, p addr.Provider) (clusters []string, lookups trace.Set) {
	origins, data := trace.ClusterSources(s.config, p)
	only := func(kind func(string) bool, addresses []string) []string {
		return slices.DeleteFunc(addresses, func(a string) bool { return !kind(a) })
	}
	kind := isStandIn
	if slices.ContainsFunc(append(origins.Names(), data.Names()...), isCluster) {
		kind = isCluster
	}
	if clusters = only(kind, s.stored(origins)); len(clusters) > 0 {
		return firstHolders(s.instances, clusters), nil
	}
	// A data source may find the cluster by name, and only wait for its resource.
	for _, i := range s.instances {
		findsIt := func(lookup *tfstate.Object) bool {
			return data.Has(lookup.Address()) && describeOneCluster(i, lookup)
		}
		if (kind(i.Address()) || isCluster(i.Address())) && slices.ContainsFunc(s.instances, findsIt) {
			clusters = append(clusters, i.Address())
		}
	}
	return only(s.behind(p).Has, words.Distinct(clusters)), data
}

// firstHolders picks, from stand-ins that feed one another, those in which a
// server's address first appears. If none holds one, any may be the cluster.
func firstHolders(instances []*tfstate.Object, clusters []string) []string {
	holders := slices.DeleteFunc(slices.Clone(instances), func(i *tfstate.Object) bool {
		return !slices.Contains(clusters, i.Address()) || !isStandIn(i.Address()) ||
			len(servers(i.Attribute("").Raw)) == 0
	})
	var first []string
	for _, i := range holders {
		feedsIt := func(j *tfstate.Object) bool { return i.DependsOn(j.Address()) }
		if !slices.ContainsFunc(holders, feedsIt) {
			first = append(first, i.Address())
		}
	}
	if len(first) == 0 {
		return clusters
	}
	return words.Distinct(first)
}

// isGate reports whether a stand-in's replacement will have the same server. The
// stand-in is then only a step that waits for a cluster, and is not the cluster itself.
func isGate(s *survey, address string) bool {
	return isStandIn(address) && slices.ContainsFunc(s.changes, func(c tfplan.Change) bool {
		return c.Address == address &&
			sameServers(instanceAt(s.instances, address).Attribute("input").Raw, c.Planned("input"))
	})
}

// tokenSources returns the data sources that may hold a provider's credentials, and cannot find another cluster.
func tokenSources(s *survey, p addr.Provider) []string {
	_, data := trace.ProviderDependencies(s.config, p)
	_, lookups := clustersOf(s, p)
	return slices.DeleteFunc(s.stored(data), lookups.Has)
}

// servers returns the addresses in some JSON that may be those of API servers.
func servers(text string) []string {
	urls := regexp.MustCompile(`https://[^\s"\\]+`).FindAllString(text, -1)
	return words.Distinct(slices.DeleteFunc(urls, func(url string) bool { return strings.Count(url, "/") > 2 }))
}

func sameServers(a, b string) bool {
	known := servers(a)
	return len(known) > 0 && slices.Equal(known, servers(b))
}

// isCluster reports whether a resource's type is named as a cluster's is, as in aws_eks_cluster or vultr_kubernetes.
func isCluster(address string) bool {
	words := strings.Split(addr.Type(address), "_")
	if n := len(words); n > 1 && strings.Trim(words[n-1], "0123456789") == "v" {
		words = words[:n-1]
	}
	return slices.Contains([]string{"cluster", "kubernetes", "kube", "k8s"}, words[len(words)-1])
}

// isStandIn reports whether a resource is a terraform_data, which may stand for a cluster that its provisioner makes.
func isStandIn(address string) bool { return addr.Type(address) == "terraform_data" }

// describeOneCluster reports whether a resource and a data source have the same
// type and id, or hold the same server's address.
func describeOneCluster(resource, lookup *tfstate.Object) bool {
	if resource.Type() == lookup.Type() {
		return resource.ID() != "" && resource.ID() == lookup.ID()
	}
	known := servers(lookup.Attribute("").Raw)
	return slices.ContainsFunc(servers(resource.Attribute("").Raw), func(url string) bool {
		return slices.Contains(known, url)
	})
}
