//go:build unix

package harness

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"strings"

	"tfmend/integration/internal/stack"
)

// Holdings gives each object in the namespace as JSON, under a name such as
// "configmaps/app". The kubernetes backend's state is left out, but a lock that
// is still held shows.
func (c *Cluster) Holdings() map[string]string {
	c.t.Helper()
	holdings := map[string]string{}
	for kind := range groups {
		var list struct{ Items []map[string]any }
		check(c.t, c.Server.Do(http.MethodGet, c.path(kind), nil, &list))
		for _, object := range list.Items {
			metadata := object["metadata"].(map[string]any)
			name := kind + "/" + metadata["name"].(string)
			if ofBackend(name) {
				if spec, _ := object["spec"].(map[string]any); spec["holderIdentity"] != nil {
					holdings[name] = "locked"
				}
				continue
			}
			delete(metadata, "resourceVersion")
			delete(metadata, "managedFields")
			if object["type"] == "helm.sh/release.v1" {
				// The record is compressed with its times. The labels give its revision and status.
				delete(object, "data")
				labels, _ := metadata["labels"].(map[string]any)
				maps.DeleteFunc(labels, func(key string, _ any) bool { return strings.HasSuffix(key, "At") })
			}
			if data, _ := object["data"].(map[string]any); kind == "secrets" {
				// Masks need the plain text.
				for key, encoded := range data {
					plain, err := base64.StdEncoding.DecodeString(encoded.(string))
					check(c.t, err)
					data[key] = string(plain)
				}
			}
			text, err := json.Marshal(object)
			check(c.t, err)
			holdings[name] = string(text)
		}
	}
	return holdings
}

// Landed counts the writes that went through the gateway and were carried out,
// under names such as "PATCH configmaps/app". The backend's are left out.
func (c *Cluster) Landed() map[string]int {
	landed := map[string]int{}
	for _, request := range c.Requests(stack.Landed) {
		if !ofBackend(request.Object()) {
			landed[c.Describe(request)]++
		}
	}
	return landed
}

// Describe names a request in the same way in every namespace.
func (c *Cluster) Describe(r stack.Request) string {
	if _, object, inNamespace := strings.Cut(r.Object(), "/namespaces/"+c.Namespace+"/"); inNamespace {
		return r.Method + " " + object
	}
	return r.Method + " " + c.Mask(r.Object())
}

func ofBackend(object string) bool {
	return strings.Contains(object, "secrets/tfstate-") || strings.Contains(object, "leases/lock-tfstate-")
}

var (
	gatewayToken = regexp.MustCompile(`token-[A-Z2-7]{26}`)
	serviceIP    = regexp.MustCompile(`^10\.0\.0\.\d+$`)
)

// Mask hides the namespace, the gateway's address and files, and its tokens.
func (c *Cluster) Mask(text string) string {
	text = strings.ReplaceAll(text, c.Namespace, "(namespace)")
	text = strings.ReplaceAll(text, c.URL, "(gateway)")
	text = strings.ReplaceAll(text, c.TokenFile(), "(token file)")
	text = strings.ReplaceAll(text, c.Kubeconfig(), "(kubeconfig)")
	return serviceIP.ReplaceAllString(gatewayToken.ReplaceAllString(text, "(token)"), "(service address)")
}
