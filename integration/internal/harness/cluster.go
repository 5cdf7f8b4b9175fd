//go:build unix

package harness

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"tfmend/integration/internal/stack"
)

// A Cluster is one test's view of an API server: a gateway for Terraform to
// use, and readers for the test's namespace that go around the gateway.
type Cluster struct {
	*stack.Gateway
	Server    *stack.Cluster
	Namespace string

	t T
}

// Cluster opens a new gateway to the first API server. All of a project's
// clusters use the same namespace.
func (p *Project) Cluster() *Cluster {
	p.t.Helper()
	return p.open(stack.FirstCluster)
}

// SecondCluster opens a new gateway to the second API server.
func (p *Project) SecondCluster() *Cluster {
	p.t.Helper()
	return p.open(stack.SecondCluster)
}

// UseRelay gives the project tfmend's default, the token relay. Opening a project's first
// cluster turns that off, so that an expiry reaches the retry.
func (p *Project) UseRelay() { p.Unsetenv("TFMEND_SKIP") }

func (p *Project) open(start func() (*stack.Cluster, error)) *Cluster {
	p.t.Helper()
	server, err := start()
	check(p.t, err)
	gateway, err := server.NewGateway(p.t.TempDir())
	check(p.t, err)
	p.t.Cleanup(gateway.Close)

	if p.namespace == "" {
		p.Setenv("TFMEND_SKIP", "token-relay") // see UseRelay
		p.namespace = "test-" + strings.ToLower(rand.Text()[:10])
	}
	err = server.Do(http.MethodGet, "/api/v1/namespaces/"+p.namespace, nil, nil)
	if errors.Is(err, stack.ErrNotFound) {
		err = server.Do(http.MethodPost, "/api/v1/namespaces", stack.Object{Metadata: stack.Metadata{Name: p.namespace}}, nil)
	}
	check(p.t, err)
	return &Cluster{Gateway: gateway, Server: server, Namespace: p.namespace, t: p.t}
}

// path locates a collection, named as in URLs: "pods", "configmaps", "leases".
func (c *Cluster) path(kind string) string {
	return groups[kind] + "/namespaces/" + c.Namespace + "/" + kind
}

// groups gives the API group of each kind of object that tests make.
var groups = map[string]string{
	"configmaps":             "/api/v1",
	"persistentvolumeclaims": "/api/v1",
	"pods":                   "/api/v1",
	"secrets":                "/api/v1",
	"serviceaccounts":        "/api/v1",
	"services":               "/api/v1",
	"daemonsets":             "/apis/apps/v1",
	"deployments":            "/apis/apps/v1",
	"statefulsets":           "/apis/apps/v1",
	"cronjobs":               "/apis/batch/v1",
	"jobs":                   "/apis/batch/v1",
	"leases":                 "/apis/coordination.k8s.io/v1",
	"ingresses":              "/apis/networking.k8s.io/v1",
	"networkpolicies":        "/apis/networking.k8s.io/v1",
	"rolebindings":           "/apis/rbac.authorization.k8s.io/v1",
	"roles":                  "/apis/rbac.authorization.k8s.io/v1",
}

// Get reads an object that must exist.
func (c *Cluster) Get(kind, name string) stack.Object {
	c.t.Helper()
	var object stack.Object
	check(c.t, c.Server.Do(http.MethodGet, c.path(kind)+"/"+name, nil, &object))
	return object
}

// Names lists the objects of a kind, sorted.
func (c *Cluster) Names(kind string) []string {
	c.t.Helper()
	var list struct{ Items []stack.Object }
	check(c.t, c.Server.Do(http.MethodGet, c.path(kind), nil, &list))
	var names []string
	for _, object := range list.Items {
		names = append(names, object.Metadata.Name)
	}
	return names
}

// Create adds an object behind Terraform's back.
func (c *Cluster) Create(kind string, object stack.Object) {
	c.t.Helper()
	check(c.t, c.Server.Do(http.MethodPost, c.path(kind), object, nil))
}

// Patch merges a change into an object behind Terraform's back.
func (c *Cluster) Patch(kind, name string, change stack.Object) {
	c.t.Helper()
	check(c.t, c.Server.Do(http.MethodPatch, c.path(kind)+"/"+name, change, nil))
}

// Delete removes an object behind Terraform's back.
func (c *Cluster) Delete(kind, name string) {
	c.t.Helper()
	check(c.t, c.Server.Do(http.MethodDelete, c.path(kind)+"/"+name, nil, nil))
}

// Value reads the key "value" of a ConfigMap.
func (c *Cluster) Value(configMap string) string {
	c.t.Helper()
	return c.Get("configmaps", configMap).Data["value"]
}

// HelmValue is the value that HelmRelease has really deployed.
func (c *Cluster) HelmValue() string {
	c.t.Helper()
	return c.Value("app")
}

// StartPods stands in for a kubelet: from now on, pods are running by the time
// Terraform asks after them.
func (c *Cluster) StartPods() (stop func()) {
	running := json.RawMessage(`{"status": {"phase": "Running"}}`)
	return c.Before(stack.Call(http.MethodGet, "/pods/"), func() {
		var list struct{ Items []stack.Object }
		err := c.Server.Do(http.MethodGet, c.path("pods"), nil, &list)
		for _, pod := range list.Items {
			patchErr := c.Server.Do(http.MethodPatch, c.path("pods")+"/"+pod.Metadata.Name+"/status", running, nil)
			if !errors.Is(patchErr, stack.ErrNotFound) { // Terraform may be deleting it
				err = errors.Join(err, patchErr)
			}
		}
		if err != nil {
			c.t.Errorf("starting pods: %v", err)
		}
	})
}
