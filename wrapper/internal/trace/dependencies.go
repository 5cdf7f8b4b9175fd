package trace

// Which resources a provider or another resource depends on.

import (
	"slices"
	"strings"

	"tfmend/internal/addr"
)

// ProviderDependencies returns the managed resources whose change leaves a provider's
// settings unknown while planning, and the data sources on the way to them.
func ProviderDependencies(c *Config, p addr.Provider) (resources, data Set) {
	// A value comes from one instance. A data source waits for every instance of
	// what it mentions, and after depends_on a module, for all that is upstream too.
	value, mention, upstream := newFollower(c), newFollower(c), newFollower(c)
	reach := func(via *follower) func(address, block, scope, []string) {
		return func(a address, b block, in scope, _ []string) {
			next := mention
			switch managed := addr.Managed(a.resource()); {
			case managed && via == value:
				resources = append(resources, a)
				return
			case managed:
				if resources = append(resources, a.withoutKeys()); via == mention {
					return
				}
			case via != upstream && strings.HasPrefix(a.resource(), "data."):
				data = append(data, a)
			}
			if via == upstream {
				next = upstream
			}
			next.follow(b.object(), in, nil)
			for ; b != nil; b, in = c.blockAt(in.calls) {
				for _, e := range references(b["depends_on"]) {
					next.follow(e, in, nil)
					upstream.enterModule(e, in)
				}
			}
		}
	}
	value.reach, mention.reach, upstream.reach = reach(value), reach(mention), reach(upstream)
	settings, in := c.providerBlock(p)
	value.follow(settings, in, nil)
	return resources, data
}

// ClusterSources returns the managed resources from which a provider learns which
// cluster to talk to, and the data sources through which it does. Unlike
// [ProviderDependencies] it leaves out credentials, and what is only waited for.
func ClusterSources(c *Config, p addr.Provider) (resources, data Set) {
	found := newSources(c, 0)
	settings, in := c.providerBlock(p)
	for _, name := range []string{
		"host", "cluster_ca_certificate", "config_path", "config_paths", "config_context",
		"kubeconfig_path", "kubeconfig_raw",
	} {
		found.follow(settings, in, []string{name})
		found.follow(settings, in, []string{"kubernetes", name})
		found.follow(settings, in, []string{"kubernetes", "content", name}) // a dynamic block
	}
	return found.resources, found.data
}

// sources collects the result of [ClusterSources].
type sources struct {
	*follower
	resources, data Set
}

// maxChain is far more resources than anyone passes a value through.
const maxChain = 8

func newSources(c *Config, chain int) *sources {
	s := &sources{follower: newFollower(c)}
	s.reach = func(a address, b block, in scope, path []string) {
		if !addr.Managed(a.resource()) {
			s.data = append(s.data, a)
			s.followInputs(b, in)
			return
		}
		// A kubeconfig file or a delay is replaced whenever its input changes, which
		// says nothing of the cluster. It is a source only if it has none itself.
		// A terraform_data always is, as it may stand for a cluster.
		further := newSources(c, chain+1)
		typ := addr.Type(a.resource())
		provider, _, _ := strings.Cut(typ, "_")
		switch attribute, rest := shift(path); {
		case chain == maxChain:
		case typ == "terraform_data" && (attribute == "output" || attribute == "input"):
			further.follow(b["input"], in, rest)
		case slices.Contains([]string{"terraform", "local", "null", "time"}, provider):
			further.followInputs(b, in)
		}
		if len(further.resources) == 0 || typ == "terraform_data" {
			further.resources = append(further.resources, a)
		}
		s.resources, s.data = append(s.resources, further.resources...), append(s.data, further.data...)
	}
	return s
}

// Trigger is one item of a replace_triggered_by.
type Trigger struct {
	On Set
	// Path is the attribute whose change counts. It is empty if any does.
	Path []string
}

// Triggers returns what makes Terraform replace an instance.
func Triggers(c *Config, instance string) (triggers []Trigger) {
	f := newFollower(c)
	f.reach = func(on address, _ block, _ scope, path []string) { triggers = append(triggers, Trigger{Set{on}, path}) }
	b, in := c.blockAt(parseAddress(instance))
	for _, e := range references(field(b["lifecycle"], "replace_triggered_by")) {
		f.follow(e, in, nil)
	}
	return triggers
}
