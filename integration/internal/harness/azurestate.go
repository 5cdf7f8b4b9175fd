//go:build unix && faults

package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"tfmend/integration/internal/stack"
)

// The azurerm backend makes a host's name from the account and its cloud's suffix. This cloud's suffix
// is a reserved one that no DNS server knows, so the name is reached only through the gateway, as a proxy.
const (
	azureHost  = stack.AzureAccount + ".blob.azure.test"
	azureCloud = `{"name": "Test", "resourceManager": "https://management.azure.test/",
"microsoftGraphResourceId": "https://graph.azure.test/", "suffixes": {"storage": "azure.test"},
"authentication": {"loginEndpoint": "https://login.azure.test", "audiences": ["https://management.azure.test/"],
"tenant": "common", "identityProvider": "AAD"}}`
)

// An AzureState is a container in Azurite for the azurerm backend, behind a gateway whose SAS token expires on demand.
type AzureState struct {
	server *stack.Azurite
	// expiry is the time that the current token names, in seconds. It tells one token from the next.
	expiry atomic.Int64
}

// AzureState writes backend.tf for the azurerm backend. Call Init next.
// Terraform trusts the gateway by SSL_CERT_FILE, which macOS ignores.
func (p *Project) AzureState() *AzureState {
	p.t.Helper()
	server, err := stack.SharedAzurite()
	check(p.t, err)
	s, container := &AzureState{server: server}, strings.ToLower(rand.Text())
	s.expiry.Store(time.Now().Add(24 * time.Hour).Unix())
	check(p.t, server.CreateContainer(container))

	certificate := selfSigned(p.t)
	p.Backend = new(stack.Interceptor)
	gateway := httptest.NewUnstartedServer(p.Backend.Wrap(s.serve))
	gateway.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	gateway.StartTLS()
	p.t.Cleanup(gateway.Close)
	proxy := httptest.NewServer(tunnel(p.t, gateway.Listener.Addr().String()))
	p.t.Cleanup(proxy.Close)

	trusted := filepath.Join(p.root, "azure.pem")
	p.Write(trusted, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]})))
	p.Setenv("SSL_CERT_FILE", trusted)
	p.Setenv("HTTP_PROXY", proxy.URL)
	p.Setenv("HTTPS_PROXY", proxy.URL)
	p.Setenv("ARM_SAS_TOKEN", s.Token())
	p.Write("backend.tf", fmt.Sprintf(`terraform {
  backend "azurerm" {
    metadata_host        = %q
    storage_account_name = %q
    container_name       = %q
    key                  = "app"
    use_cli              = false
    use_msi              = false
  }
}
`, gateway.Listener.Addr(), stack.AzureAccount, container))
	return s
}

// Token is the SAS token that works now.
func (s *AzureState) Token() string { return s.server.SAS(time.Unix(s.expiry.Load(), 0)).Encode() }

// Expire ends the current token and issues the next.
func (s *AzureState) Expire() { s.expiry.Add(1) }

// serve passes a request to Azurite. An earlier token is exchanged for one that has run out, so the refusal is
// Azurite's.
func (s *AzureState) serve(w http.ResponseWriter, r *http.Request) {
	if r.Host != azureHost {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, azureCloud)
		return
	}
	query := r.URL.Query()
	if query.Get("se") != time.Unix(s.expiry.Load(), 0).UTC().Format(time.RFC3339) {
		maps.Copy(query, s.server.SAS(time.Now().Add(-time.Minute)))
	}
	out := r.Clone(r.Context())
	out.Host, out.RequestURI = s.server.Host, ""
	out.URL = &url.URL{Scheme: "http", Host: s.server.Host, Path: "/" + stack.AzureAccount + r.URL.Path,
		RawQuery: query.Encode()}
	resp, err := http.DefaultTransport.RoundTrip(out)
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer resp.Body.Close()
	// The answer is passed on whole. A refused HEAD has its reason only in the status line, which Go's server would
	// replace.
	if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
		defer conn.Close()
		resp.Close = true
		_ = resp.Write(conn) // a client that hangs up needs no answer
	}
}

// tunnel is a proxy that connects the storage account's name to the gateway, and refuses all else.
func tunnel(t T, gateway string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.Host != azureHost+":443" {
			t.Errorf("the gateway refused a request for %s", r.Host)
			w.WriteHeader(http.StatusForbidden)
			return
		}
		far, err := net.Dial("tcp", gateway)
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer far.Close()
		near, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
		// Either copy ends when its side hangs up.
		go func() {
			defer near.Close()
			_, _ = io.Copy(near, far)
		}()
		_, _ = io.Copy(far, near)
	}
}

func selfSigned(t T) tls.Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{
		DNSNames: []string{azureHost}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
}
