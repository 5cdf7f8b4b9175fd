package wrapper

import (
	"fmt"
	"slices"
	"strings"

	"tfmend/internal/addr"
	"tfmend/rules"
)

// giveCauses replaces the rule's general advice with each error's cause. It
// reports whether a pending change is behind them all.
func (c *clusterChange) giveCauses() bool {
	all, known := true, map[string]string{}
	for i, v := range c.first.verdicts {
		if v.Rule != rules.ProviderUnconfigured {
			continue
		}
		providers := c.blamed(v)
		key := fmt.Sprint(providers)
		if known[key] == "" {
			pending := c.pending(providers...)
			if known[key] = c.cause(pending); len(pending) == 0 {
				known[key], all = c.otherCause(providers, c.env), false
			}
		}
		c.first.verdicts[i].Advice = known[key]
	}
	return all
}

func (*survey) cause(pending []rules.Change) string {
	return "the provider's settings are unknown while planning, because they come from " + described(pending)
}

// otherCause explains a provider that has no cluster though nothing is pending.
func (s *survey) otherCause(providers []addr.Provider, env environ) string {
	var set []string
	for _, entry := range env.only("KUBE_") {
		if name, value, _ := strings.Cut(entry, "="); value != "" {
			set = append(set, name)
		}
	}
	var advice string
	switch has := func(name string) bool { return slices.Contains(set, name) }; {
	case !slices.ContainsFunc(providers, s.config.HasSettings) && !has("KUBE_HOST") && !has("KUBE_CONFIG_PATH") && !has("KUBE_CONFIG_PATHS"):
		advice = "there is no provider block with settings; add one with host or config_path, or set KUBE_CONFIG_PATH"
		if len(providers) == 1 {
			advice = strings.Replace(advice, "provider block", fmt.Sprintf("provider block for %s", providers[0].Type), 1)
		}
		advice += " (the provider reads neither KUBECONFIG nor ~/.kube/config by itself)"
	case has("KUBE_USER") || has("KUBE_PASSWORD"):
		advice = "KUBE_USER and KUBE_PASSWORD ask for a password login, and beside a token the provider drops all its settings; unset them"
	default:
		advice = "check that the provider's host or config_path is not empty, that its context exists, and that it has only one kind of credential"
	}
	if len(set) > 0 {
		advice += ". Set in the environment: " + strings.Join(distinct(set), ", ")
	}
	return "no cluster change is behind this: " + advice
}

// described lists changes with what happens to each.
func described(changes []rules.Change) string {
	words := map[rules.Action]string{
		rules.Create: "created", rules.Update: "updated in place", rules.Replace: "replaced", rules.Delete: "deleted", rules.Forget: "forgotten",
	}
	var items []string
	for _, c := range changes {
		items = append(items, fmt.Sprintf("%s (to be %s)", c.Address, words[c.Action]))
	}
	return listed(items)
}

// listed joins as many addresses as keep a message readable.
func listed(addresses []string) string { return strings.TrimSuffix(about(addresses, ""), ": ") }
