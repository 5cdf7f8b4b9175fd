package rules

import "tfmend/internal/lazy"

// pluginCache is the rule under which commands that share a plugin cache take turns, and for the two
// errors of their race.
var pluginCache = Rule{
	Name: PluginCache, Asks: Rerun, Cause: "another command may have been using the plugin cache", overridable: true,
	match:   func(m message) bool { return providerBusy().MatchString(m.text) || providerChanged(m) },
	applies: func(run Run) bool { return run.PluginCache && !run.Progress.Began() },
	retry:   always,
	advice: func(m message) string {
		if providerBusy().MatchString(m.text) {
			return "an init tried to rewrite a provider in the shared plugin cache while another command ran it; " +
				"try again when that has ended, and commit .terraform.lock.hcl so that init need not rewrite it"
		}
		return "the provider differs from .terraform.lock.hcl, as it does while an init rewrites it in a shared " +
			"plugin cache; run `terraform init`, and if the error stays, check where the provider came from"
	},
}

var (
	// Linux lets nobody write a program that is running, or run one that is being written.
	providerBusy = lazy.Regexp(`(?:open|fork/exec) (.*terraform-provider-.*?): text file busy`)
	// Terraform takes the checksum of a provider that an init has half written.
	providerChanged = contains(`the cached package for \S+ \S+ \(in .*\) does not match any of the checksums`)
)

// BusyProvider returns the path of the provider that the error says is in use, or "".
func BusyProvider(d Diagnostic) string { return normalise(d).capture(providerBusy()) }
