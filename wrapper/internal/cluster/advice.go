package cluster

import (
	"fmt"
	"slices"
	"strings"

	"tfmend/internal/addr"
	"tfmend/internal/tfplan"
	"tfmend/internal/words"
	"tfmend/wrapper/internal/config"
	"tfmend/wrapper/internal/trace"
)

// pendingCause explains a provider whose settings wait for these changes.
func pendingCause(pending []tfplan.Change) string {
	return "the provider's settings are unknown while planning, because they come from " + described(pending)
}

// otherCause explains a provider that has no cluster though nothing is pending.
func otherCause(conf *trace.Config, providers []addr.Provider, env config.Env) string {
	var set []string
	for _, entry := range env.Only("KUBE_") {
		if name, value, _ := strings.Cut(entry, "="); value != "" {
			set = append(set, name)
		}
	}
	var advice string
	switch has := func(name string) bool { return slices.Contains(set, name) }; {
	case !slices.ContainsFunc(providers, conf.HasSettings) &&
		!has("KUBE_HOST") && !has("KUBE_CONFIG_PATH") && !has("KUBE_CONFIG_PATHS"):
		advice = "there is no provider block with settings; add one with host or config_path, or set KUBE_CONFIG_PATH"
		if len(providers) == 1 {
			block := fmt.Sprintf("provider block for %s", providers[0].Type)
			advice = strings.Replace(advice, "provider block", block, 1)
		}
		advice += " (the provider reads neither KUBECONFIG nor ~/.kube/config by itself)"
	case has("KUBE_USER") || has("KUBE_PASSWORD"):
		advice = "KUBE_USER and KUBE_PASSWORD ask for a password login, " +
			"and beside a token the provider drops all its settings; unset them"
	default:
		advice = "check that the provider's host or config_path is not empty, " +
			"that its context exists, and that it has only one kind of credential"
	}
	if len(set) > 0 {
		advice += ". Set in the environment: " + strings.Join(words.Distinct(set), ", ")
	}
	return "no cluster change is behind this: " + advice
}

// described lists changes with what happens to each.
func described(changes []tfplan.Change) string {
	verbs := map[tfplan.Action]string{
		tfplan.Create: "created", tfplan.Update: "updated in place", tfplan.Replace: "replaced",
		tfplan.Delete: "deleted", tfplan.Forget: "forgotten",
	}
	var items []string
	for _, c := range changes {
		items = append(items, fmt.Sprintf("%s (to be %s)", c.Address, verbs[c.Action]))
	}
	return words.List(items)
}
