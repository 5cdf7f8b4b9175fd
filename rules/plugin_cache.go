package rules

import "tfmend/internal/lazy"

// PluginCache is the rule under which commands that share a plugin cache take turns, and for the two
// errors of their race.
const PluginCache = "plugin-cache"

var pluginCache = Rule{
	Name: PluginCache, judge: judgePluginCache, yields: true, Asks: Rerun,
	applies: func(_ message, e Run) bool { return e.PluginCache && !e.Progress.Began() },
	Cause:   "another command may have been using the plugin cache",
}

var (
	// Linux lets nobody write a program that is running, or run one that is being written.
	providerBusy = lazy.Regexp(`(?:open|fork/exec) (.*terraform-provider-.*?): text file busy`)
	// Terraform takes the checksum of a provider that an init has half written.
	providerChanged = lazy.Regexp(`the cached package for \S+ \S+ \(in .*\) does not match any of the checksums`)
)

func judgePluginCache(m message, _ Set) (Verdict, bool) {
	v := Verdict{Rule: PluginCache, Retry: true}
	switch {
	case providerBusy().MatchString(m.text):
		v.Advice = "an init tried to rewrite a provider in the shared plugin cache while another command ran it; " +
			"try again when that has ended, and commit .terraform.lock.hcl so that init need not rewrite it"
	case providerChanged().MatchString(m.text):
		v.Advice = "the provider differs from .terraform.lock.hcl, as it does while an init rewrites it in a shared " +
			"plugin cache; run `terraform init`, and if the error stays, check where the provider came from"
	}
	return v, v.Advice != "" && !m.relayed
}

// BusyProvider returns the path of the provider that the error says is in use, or "".
func BusyProvider(d Diagnostic) string {
	if found := providerBusy().FindStringSubmatch(normalise(d).text); found != nil {
		return found[1]
	}
	return ""
}
