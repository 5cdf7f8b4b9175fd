package trace

import (
	"slices"
	"strings"

	"tfmend/internal/addr"
)

// Origin returns the managed resources from which a provider learns which
// cluster to talk to, and the data sources through which it does. Unlike
// [Config.Behind] it leaves out credentials, and what is only waited for.
func (c *Config) Origin(p addr.Provider) (resources, data Set) {
	o := c.newOrigins(0)
	settings, in := c.settings[p], scope{calls: parseAddress(p.Module), key: anyKey}
	for _, name := range []string{
		"host", "cluster_ca_certificate", "config_path", "config_paths", "config_context",
		"kubeconfig_path", "kubeconfig_raw",
	} {
		o.follow(settings[name], in, nil)
		o.follow(settings["kubernetes"], in, []string{name})
		o.follow(settings["kubernetes"], in, []string{"content", name}) // a dynamic block
	}
	return o.resources, o.data
}

type origins struct {
	*follower
	resources, data Set
}

// maxRelays is far more than anyone chains.
const maxRelays = 8

func (c *Config) newOrigins(relays int) *origins {
	o := &origins{follower: c.newFollower()}
	o.reach = func(a address, b block, in scope, path []string) {
		if !addr.Managed(a.resource()) {
			o.data = append(o.data, a)
			o.followInputs(b, in)
			return
		}
		// A kubeconfig file or a delay is replaced whenever its input changes, which
		// says nothing of the cluster. It is an origin only if nothing is behind it.
		// A terraform_data always is, as it may stand for a cluster.
		further := c.newOrigins(relays + 1)
		typ := addr.Type(a.resource())
		provider, _, _ := strings.Cut(typ, "_")
		switch attribute, rest := shift(path); {
		case relays == maxRelays:
		case typ == "terraform_data" && (attribute == "output" || attribute == "input"):
			further.follow(b["input"], in, rest)
		case slices.Contains([]string{"terraform", "local", "null", "time"}, provider):
			further.followInputs(b, in)
		}
		if len(further.resources) == 0 || typ == "terraform_data" {
			further.resources = append(further.resources, a)
		}
		o.resources, o.data = append(o.resources, further.resources...), append(o.data, further.data...)
	}
	return o
}

func (f *follower) followInputs(b block, in scope) {
	for name, value := range b {
		if !slices.Contains([]string{"depends_on", "lifecycle", "count", "for_each", "provider"}, name) {
			f.follow(value, in, nil)
		}
	}
}
