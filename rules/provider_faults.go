package rules

import (
	"cmp"
	"fmt"

	"golang.org/x/mod/semver"
)

// providerFault is a fault of a provider's releases from one version up to, but not including, another.
type providerFault struct{ provider, from, below, fault, outlook string }

// These two are also how a rule tells which release of the provider is in use.
var (
	helm2Fault = providerFault{
		"hashicorp/helm", "2.0.0", "3.0.0",
		"can record a failed update as done, so that the next plan omits it", "fixed in 3.0.0",
	}
	stalePasswordFault = providerFault{
		"hashicorp/helm", "3.0.0", "3.1.2",
		"logs in to an OCI registry with the repository_password in the state, which may have expired",
		"fixed in 3.1.2",
	}
)

// providerFaults are the faults that a rule knows. Each comment lists the releases that were run.
var providerFaults = [...]providerFault{
	// Seen in 2.11.0 and 2.12.1, and not in 2.13.0.
	{
		"hashicorp/kubernetes", "0.0.0", "2.13.0",
		"waits for a service account's default secret, which Kubernetes 1.24 and later never make", "fixed in 2.13.0",
	},
	// Seen in 2.38.0, 3.0.0 and 3.1.0, and not in 2.37.1. The fix in 3.2.1 was not run.
	{
		"hashicorp/kubernetes", "2.38.0", "3.2.1",
		"stores a null identity when a create fails, which breaks every later plan", "fixed in 3.2.1",
	},
	// Seen in 6.13.0, and in 6.0.0, where the next plan passed. Not seen in 6.14.0, 6.14.1 or 6.46.0.
	// 6.14.0 ends this fault but has the one below, so the advice names 6.14.1.
	{"hashicorp/aws", "6.0.0", "6.14.0", "can store a null identity, which breaks every later plan", "fixed in 6.14.1"},
	// Seen in 6.14.0, and not in 6.13.0 or 6.14.1.
	{"hashicorp/aws", "6.14.0", "6.14.1", `can fail an update with "Missing Resource Identity"`, "fixed in 6.14.1"},
	// Seen in five releases from 2.0.1 to 2.17.0, and not in 3.0.0 to 3.1.2.
	helm2Fault,
	// Seen in five releases from 3.0.0 to 3.1.2, and not in 2.x.
	{
		"hashicorp/helm", "3.0.0", "3.1.3",
		"takes a refused token for a missing release, " +
			"so it can drop one from the state or leave one installed, with no error",
		"no release up to 3.1.2 fixes it",
	},
	// Seen in 3.0.0 to 3.1.1, and not in 2.17.0 or 3.1.2.
	stalePasswordFault,
}

// in returns the provider's version in a lock file, given as versions by source, or "" unless it has the fault.
func (f providerFault) in(versions map[string]string) string {
	// Another host may publish anything under the same name.
	version := cmp.Or(versions["registry.terraform.io/"+f.provider], versions["registry.opentofu.org/"+f.provider])
	if semver.Compare("v"+version, "v"+f.from) < 0 || semver.Compare("v"+version, "v"+f.below) >= 0 {
		return ""
	}
	return version
}

// ProviderFaults describes each known fault of the providers in a lock file, and the version that fixes it.
func ProviderFaults(versions map[string]string) (lines []string) {
	for _, f := range providerFaults {
		if version := f.in(versions); version != "" {
			lines = append(lines, fmt.Sprintf("%s %s %s; %s", f.provider, version, f.fault, f.outlook))
		}
	}
	return lines
}
