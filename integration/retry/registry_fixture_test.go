//go:build unix

package retry

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"

	"tfmend/integration/internal/fixture"
	"tfmend/integration/internal/harness"
)

// A registry serves one provider and one module on loopback, and is a network mirror of that provider too.
type registry struct {
	url   string
	files map[string]string

	mu     sync.Mutex
	faults map[string][]fault // by path: what the next requests get
}

// A fault answers a request in place of the registry, which would have sent body.
type fault func(w http.ResponseWriter, body string)

// The configurations that use a registry.
const (
	needsProvider = `terraform {
  required_providers {
    widget = { source = "registry.test/acme/widget" }
  }
}
`
	needsModule = `module "net" { source = "registry.test/acme/net/widget" }` + "\n"
)

// The registry's paths.
const (
	providerVersions = "/providers/acme/widget/versions"
	providerDetails  = "/providers/acme/widget/1.0.0/download/" + runtime.GOOS + "/" + runtime.GOARCH
	providerArchive  = "/widget.zip"
	providerSums     = "/SHA256SUMS"
	providerSigned   = "/SHA256SUMS.sig"
	mirrorIndex      = "/mirror/registry.test/acme/widget/index.json"
	mirrorVersion    = "/mirror/registry.test/acme/widget/1.0.0.json"
	moduleVersions   = "/modules/acme/net/widget/versions"
	moduleLocation   = "/modules/acme/net/widget/1.0.0/download"
	moduleArchive    = "/net.zip"
)

// newRegistry starts a registry, and has the project's commands take it for registry.test.
func newRegistry(t *testing.T, p *harness.Project) *registry {
	r := &registry{faults: map[string][]fault{}}
	server := httptest.NewUnstartedServer(r)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Config.SetKeepAlivesEnabled(false) // Go would repeat a request that fails on a used connection
	server.StartTLS()
	t.Cleanup(server.Close)
	r.url = server.URL

	archive := zipOf(t, "terraform-provider-widget_v1.0.0", "#!/bin/sh\n")
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte(archive)))
	sums := sum + "  widget.zip\n"
	key, signature := signed(t, sums)
	r.files = map[string]string{
		providerVersions: fmt.Sprintf(`{"versions": [{"version": "1.0.0", "protocols": ["5.0"],
			"platforms": [{"os": %q, "arch": %q}]}]}`, runtime.GOOS, runtime.GOARCH),
		providerDetails: fmt.Sprintf(`{"protocols": ["5.0"], "os": %q, "arch": %q, "filename": "widget.zip",
			"download_url": %q, "shasums_url": %q, "shasums_signature_url": %q, "shasum": %q,
			"signing_keys": {"gpg_public_keys": [{"ascii_armor": %q}]}}`,
			runtime.GOOS, runtime.GOARCH, providerArchive, providerSums, providerSigned, sum, key),
		providerArchive: archive,
		providerSums:    sums,
		providerSigned:  signature,
		mirrorIndex:     `{"versions": {"1.0.0": {}}}`,
		mirrorVersion: fmt.Sprintf(`{"archives": {"%s_%s": {"url": %q, "hashes": ["zh:%s"]}}}`,
			runtime.GOOS, runtime.GOARCH, providerArchive, sum),
		moduleVersions: `{"modules": [{"versions": [{"version": "1.0.0"}]}]}`,
		moduleLocation: fmt.Sprintf(`{"location": %q}`, r.url+moduleArchive),
		moduleArchive:  zipOf(t, "main.tf", `output "name" { value = "net" }`),
	}

	p.Write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	p.Setenv("SSL_CERT_FILE", p.Path("ca.pem"))
	p.Write(p.Getenv("TF_CLI_CONFIG_FILE"), fmt.Sprintf(`host "registry.test" {
  services = { "providers.v1" = "%[1]s/providers/", "modules.v1" = "%[1]s/modules/" }
}
`, r.url))
	return r
}

// asMirror has the project take providers from the network mirror.
func (r *registry) asMirror(p *harness.Project) {
	p.Write(p.Getenv("TF_CLI_CONFIG_FILE"),
		fmt.Sprintf("provider_installation {\n  network_mirror {\n    url = \"%s/mirror/\"\n  }\n}\n", r.url))
}

// fail gives the next requests for a path these faults, one each.
func (r *registry) fail(path string, faults ...fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults[path] = faults
}

func (r *registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	path := request.URL.Path
	body, found := r.files[path]
	if !found {
		http.NotFound(w, request)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	if path == moduleLocation {
		w.Header().Set("X-Terraform-Get", r.url+moduleArchive)
	}
	answer := instead(body)
	r.mu.Lock()
	if next := r.faults[path]; len(next) > 0 && request.Method == http.MethodGet {
		answer, r.faults[path] = next[0], next[1:]
	}
	r.mu.Unlock()
	answer(w, body)
}

func instead(body string) fault {
	return func(w http.ResponseWriter, _ string) { fmt.Fprint(w, body) }
}

func withStatus(code int) fault {
	return func(w http.ResponseWriter, _ string) { w.WriteHeader(code) }
}

// cutShort sends half of what it announces.
func cutShort(w http.ResponseWriter, body string) {
	w.Header().Set("Content-Length", fmt.Sprint(len(body)))
	fmt.Fprint(w, body[:len(body)/2])
}

func zipOf(t *testing.T, name, content string) string {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	header := &zip.FileHeader{Name: name}
	header.SetMode(0o755)
	file, err := w.CreateHeader(header)
	fixture.WantEqual(t, "zipping", err, nil)
	fmt.Fprint(file, content)
	fixture.WantEqual(t, "zipping", w.Close(), nil)
	return archive.String()
}

// signed makes a key, and returns it with its signature of text.
func signed(t *testing.T, text string) (key, signature string) {
	signer, err := openpgp.NewEntity("acme", "", "", nil) // RSA, the one kind that old Terraforms read
	fixture.WantEqual(t, "making a key", err, nil)
	var public, detached strings.Builder
	armored, err := armor.Encode(&public, openpgp.PublicKeyType, nil)
	fixture.WantEqual(t, "encoding the key", err, nil)
	fixture.WantEqual(t, "encoding the key", signer.Serialize(armored), nil)
	fixture.WantEqual(t, "encoding the key", armored.Close(), nil)
	fixture.WantEqual(t, "signing", openpgp.DetachSign(&detached, signer, strings.NewReader(text), nil), nil)
	return public.String(), detached.String()
}
