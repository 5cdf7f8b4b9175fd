//go:build unix && faults

package harness

import (
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"

	"tfmend/integration/internal/stack"
)

// A ConsulState is a path in Consul for the consul backend, behind a gateway whose ACL token expires on demand.
type ConsulState struct {
	token atomic.Int64
}

// ConsulState writes backend.tf for the consul backend. Call Init next.
func (p *Project) ConsulState() *ConsulState {
	p.t.Helper()
	address, err := stack.SharedConsul()
	check(p.t, err)
	server, err := url.Parse(address)
	check(p.t, err)
	s, proxy := &ConsulState{}, httputil.NewSingleHostReverseProxy(server)
	proxy.ErrorLog = log.New(io.Discard, "", 0) // Terraform hangs up on its watch of the lock
	p.Backend = new(stack.Interceptor)
	gateway := httptest.NewServer(p.Backend.Wrap(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Consul-Token") != s.Token() {
			http.Error(w, "ACL not found", http.StatusForbidden) // Consul's words for a token that has expired
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	p.t.Cleanup(func() { gateway.CloseClientConnections(); gateway.Close() })
	p.Write("backend.tf", fmt.Sprintf(`terraform {
  backend "consul" {
    address = %q
    path    = %q
  }
}
`, gateway.Listener.Addr(), rand.Text()))
	p.Setenv("CONSUL_HTTP_TOKEN", s.Token())
	return s
}

// Token is the one that works now.
func (s *ConsulState) Token() string { return fmt.Sprint("consul-token-", s.token.Load()) }

// Expire ends the current token and issues the next.
func (s *ConsulState) Expire() { s.token.Add(1) }
