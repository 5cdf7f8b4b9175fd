package rules

import "tfmend/internal/lazy"

// A Kubernetes API server answers 401 without a reason. That is how an expired EKS or GKE token
// looks, so it counts as expiry, although a token that never worked looks the same.

var (
	// client-go's and kubectl's own words for a 401.
	clientGoText = lazy.Regexp(`the server has asked for the client to provide credentials`,
		`You must be logged in to the server`)

	// The API's status message is this one word; followed by more of a sentence it is someone else's.
	unauthorizedWord = lazy.Regexp(`(?:^|[\s("])Unauthorized(?:$|[;,:)"]|\.(?:\s|$)| [^a-z])`)
	// client-go never prints the status code, so that is a chart repository's or another server's.
	httpStatusLine = lazy.Regexp(`\b401\W{1,3}Unauthorized`, `(?i)(status|code|http)\W{1,3}401\b`)

	// Helm hides a 401 that comes while it lists the server's APIs, and then misses kinds that every
	// cluster serves.
	discoveryFailed = lazy.Regexp(
		`no matches for kind "(ConfigMap|Secret|Service|ServiceAccount|Pod|Namespace|PersistentVolumeClaim)"`+
			` in version "v1"`,
		`no matches for kind "(Deployment|StatefulSet|DaemonSet)" in version "apps/v1"`,
		`no matches for kind "Job" in version "batch/v1"`,
		`no matches for kind "(Cluster)?Role(Binding)?" in version "rbac\.authorization\.k8s\.io/v1"`,
	)

	// Without an address, only these show that the word came from Kubernetes.
	kubernetesContext = lazy.Regexp(
		`^Unauthorized$`, `(?i)\b(kubernetes|kubectl|helm)\b`, `not accepted by the API server`,
		`^Error waiting for deletion\b`,
		`(?i)^Failed to (create|read|update|delete|patch) `+
			`(config ?map|secret|deployment|daemon ?set|stateful ?set|`+
			`service|(cron ?)?job|pod|namespace|ingress|(cluster ?)?role|persistent ?volume)`,
		`(query: failed to query with labels|create: failed to create|update: failed to update|`+
			`list: failed to list|get: failed to get)`,
		`(?i)(upgrade|installation) failed|uninstallation completed|hooks? failed|`+
			`failed (pre|post)-install|due to atomic being set|rolling back the release`,
		`cannot patch .* with kind|failed to create resource|could not get information about the resource|`+
			`could not get (apiVersions|server version)`,
	)
)

func (m message) kubernetesRejected() bool {
	if clientGoText().MatchString(m.prose) || m.kind == helmRelease && discoveryFailed().MatchString(m.text) {
		return true
	}
	if !unauthorizedWord().MatchString(m.prose) || httpStatusLine().MatchString(m.prose) {
		return false
	}
	return m.ofKubernetes() || m.ofBackend() || m.address == "" && kubernetesContext().MatchString(m.prose)
}
