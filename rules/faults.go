package rules

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	goversion "github.com/hashicorp/go-version"
)

// providerFaults are the releases with a fault that a rule knows: from one version up to, but not
// including, another. docs/errors.md says which releases were run.
var providerFaults = [...]struct{ provider, from, below, fault, outlook string }{
	{
		"hashicorp/kubernetes", "0.0.0", "2.13.0",
		"waits for a service account's default secret, which Kubernetes 1.24 and later never make", "fixed in 2.13.0",
	},
	{
		"hashicorp/kubernetes", "2.38.0", "3.2.1",
		"stores a null identity when a create fails, which breaks every later plan", "fixed in 3.2.1",
	},
	// 6.14.0 ends this fault but has the one below, so the advice names 6.14.1.
	{"hashicorp/aws", "6.0.0", "6.14.0", "can store a null identity, which breaks every later plan", "fixed in 6.14.1"},
	{"hashicorp/aws", "6.14.0", "6.14.1", `can fail an update with "Missing Resource Identity"`, "fixed in 6.14.1"},
	{
		"hashicorp/helm", "2.0.0", "3.0.0",
		"can record a failed update as done, so that the next plan omits it", "fixed in 3.0.0",
	},
	{
		"hashicorp/helm", "3.0.0", "3.1.3",
		"takes a refused token for a missing release, " +
			"so it can drop one from the state or leave one installed, with no error",
		"no release up to 3.1.2 fixes it",
	},
}

// ProviderFault describes, in one line, the known fault of a provider version and the version that
// fixes it. The source is the provider's full address, as in the dependency lock file.
func ProviderFault(source, version string) (line string, found bool) {
	host, provider, _ := strings.Cut(strings.ToLower(source), "/")
	v, err := goversion.NewVersion(version)
	// Another host may publish anything under the same name.
	if err != nil || host != "registry.terraform.io" && host != "registry.opentofu.org" {
		return "", false
	}
	for _, f := range providerFaults {
		if f.provider == provider &&
			v.GreaterThanOrEqual(goversion.Must(goversion.NewVersion(f.from))) &&
			v.LessThan(goversion.Must(goversion.NewVersion(f.below))) {
			return fmt.Sprintf("%s %s %s; %s", provider, v, f.fault, f.outlook), true
		}
	}
	return "", false
}

// ProviderFaults is [ProviderFault] for each provider of a lock file, given as versions by source.
func ProviderFaults(versions map[string]string) (lines []string) {
	for _, source := range slices.Sorted(maps.Keys(versions)) {
		if line, found := ProviderFault(source, versions[source]); found {
			lines = append(lines, line)
		}
	}
	return lines
}
