//go:build unix

package stack

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// ErrNotFound is the API server's 404.
var ErrNotFound = errors.New("not found")

// Object holds the fields that tests read from any kind of Kubernetes object.
type Object struct {
	Metadata Metadata          `json:"metadata,omitzero"`
	Data     map[string]string `json:"data,omitempty"` // in a Secret, base64
}

// Metadata identifies an object. A replaced object has a new UID, and an
// updated one a new ResourceVersion.
type Metadata struct {
	Name            string            `json:"name,omitempty"`
	UID             string            `json:"uid,omitempty"`
	ResourceVersion string            `json:"resourceVersion,omitempty"`
	Labels          map[string]string `json:"labels,omitempty"`
	Annotations     map[string]string `json:"annotations,omitempty"`
}

// Do makes one request as the administrator, past every gateway. The body and
// the reply are JSON, and either may be nil. A PATCH is a merge patch.
func (c *Cluster) Do(method, path string, body, reply any) error {
	var payload bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&payload).Encode(body); err != nil {
			return err
		}
	}
	req, err := http.NewRequest(method, c.url.String()+path, &payload)
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+c.adminToken)
	req.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		req.Header.Set("Content-Type", "application/merge-patch+json")
	}
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()

	switch {
	case resp.StatusCode == http.StatusNotFound:
		return fmt.Errorf("%s %s: %w", method, path, ErrNotFound)
	case resp.StatusCode >= http.StatusMultipleChoices:
		text, _ := io.ReadAll(resp.Body)
		return fmt.Errorf("%s %s: %s: %s", method, path, resp.Status, text)
	case reply == nil:
		return nil
	}
	return json.NewDecoder(resp.Body).Decode(reply)
}
