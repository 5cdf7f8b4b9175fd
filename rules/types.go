package rules

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

// Type is what tfmend knows about a resource type. The zero value, that of an
// unlisted type, allows nothing.
type Type struct {
	// Keep is set if an object whose create was cut off ends up the same as one
	// from an unbroken create, once it is untainted and planned again. A type gets
	// this only after a test has cut its create off at every request.
	Keep bool
	// Ready reports, from the object's attributes as JSON, whether what its create
	// was waiting for has happened. It is nil if the create waits for nothing.
	Ready func(attributes string) bool
	// Lacks names attributes that stay empty if the last reads of a create are
	// refused, though the provider then reports the create complete.
	Lacks []string
	// MadeBy is set if the provider stores nothing of a create that fails after its
	// first request, though that has made the object. It is that request's name.
	MadeBy string
	// OneWrite is set if an update is one request with no wait after it, and a refresh reads all of it back.
	OneWrite bool
	// HoldsNoData is set if the object holds no data and does nothing by being
	// made, so that a half-made one may be replaced without approval.
	HoldsNoData bool
	// RunsOnce reports, from the object's attributes as JSON, that this one is a job, and so an exception. It may be nil.
	RunsOnce func(attributes string) bool
	// StoresFailedUpdate is set if the provider stores a failed update as done, and
	// its refresh does not read the inputs back. The change is then lost for good.
	StoresFailedUpdate bool
	// GoneOn401 is set if the provider takes a refused token for "not found".
	GoneOn401 bool
	// Account lists the attributes in which a data source of this type names its provider's account or region.
	Account []string
}

// Replaces reports whether a tainted object with these attributes may be replaced without approval.
func (t Type) Replaces(attributes string) bool {
	return t.HoldsNoData && (t.RunsOnce == nil || !t.RunsOnce(attributes))
}

// HalfRead reports whether an object with these attributes lacks one that its create should have read.
func (t Type) HalfRead(attributes string) bool {
	return slices.ContainsFunc(t.Lacks, func(name string) bool { return gjson.Get(attributes, name).String() == "" })
}

const helmRelease = "helm_release"

// types is the one table of resource types.
var types = sync.OnceValue(func() map[string]Type {
	table := map[string]Type{
		helmRelease:             {StoresFailedUpdate: true, GoneOn401: true},
		"aws_caller_identity":   {Account: []string{"account_id"}},
		"aws_region":            {Account: []string{"name"}},
		"azurerm_client_config": {Account: []string{"tenant_id", "subscription_id"}},
		"google_client_config":  {Account: []string{"project"}},
	}
	maps.Copy(table, awsTypes())
	maps.Copy(table, kubernetesTypes())
	return table
})

// TypeOf returns what is known about a resource type. The kubernetes provider
// has most types under two names, with and without "_v1", and they share an entry.
func TypeOf(name string) Type {
	if t, listed := types()[name]; listed || !strings.HasPrefix(name, "kubernetes_") {
		return t
	}
	return types()[strings.TrimSuffix(name, "_v1")]
}

// TalksToKubernetes reports whether a provider, named as in "helm", uses a Kubernetes API.
func TalksToKubernetes(provider string) bool {
	return slices.Contains([]string{"kubernetes", "helm", "kubectl", "kustomization", "flux"}, provider)
}

// WorksLocally reports whether a provider, named as in "random", talks to no server.
func WorksLocally(provider string) bool {
	local := []string{"terraform", "local", "null", "time", "random", "tls", "archive", "cloudinit"}
	return slices.Contains(local, provider)
}
