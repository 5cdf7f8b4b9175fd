//go:build unix

package stack

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"slices"
	"sync"
)

// A Gateway gives a cluster an address and a short-lived token of its own. It
// swaps the current token for the administrator's and passes any other on, so
// an expired one gets the API server's real 401.
type Gateway struct {
	URL string
	CA  string // PEM; clients that skip verification word their errors differently

	cluster *Cluster
	server  *httptest.Server
	proxy   *httputil.ReverseProxy
	dir     string

	mu       sync.Mutex
	token    string
	manual   bool
	traps    []*trap
	requests []Request
}

// A trap acts on the requests it matches, before their token is checked.
type trap struct {
	match  Match
	before func()           // called without the lock
	answer http.HandlerFunc // replaces the API server, if set
}

// NewGateway starts a gateway that keeps its credential files in dir.
func (c *Cluster) NewGateway(dir string) (*Gateway, error) {
	// Clients that are killed or refused on purpose are not worth a line.
	quiet := log.New(io.Discard, "", 0)
	g := &Gateway{cluster: c, dir: dir, proxy: httputil.NewSingleHostReverseProxy(c.url)}
	g.proxy.Transport, g.proxy.ErrorLog = c.transport, quiet
	g.server = httptest.NewUnstartedServer(http.HandlerFunc(g.serve))
	g.server.Config.ErrorLog = quiet
	g.server.StartTLS()
	g.URL = g.server.URL
	g.CA = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: g.server.Certificate().Raw}))
	if err := g.issue(); err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

// Close stops the gateway; connections to it are then refused.
func (g *Gateway) Close() {
	g.server.CloseClientConnections()
	g.server.Close()
}

func (g *Gateway) serve(w http.ResponseWriter, r *http.Request) {
	request := Request{Method: r.Method, Path: r.URL.Path}
	handler := g.proxy.ServeHTTP
	for _, trap := range g.sprung(request) {
		if trap.answer != nil {
			handler = trap.answer
		} else {
			trap.before()
		}
	}

	g.mu.Lock()
	request.Expired = r.Header.Get("Authorization") != "Bearer "+g.token
	g.requests = append(g.requests, request)
	g.mu.Unlock()

	if !request.Expired {
		r.Header.Set("Authorization", "Bearer "+g.cluster.adminToken)
	}
	handler(w, r)
}

func (g *Gateway) sprung(request Request) []*trap {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(g.traps), func(t *trap) bool { return !t.match(request) })
}

func (g *Gateway) set(t *trap) (remove func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.traps = append(g.traps, t)
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.traps = slices.DeleteFunc(g.traps, func(other *trap) bool { return other == t })
	}
}

// Before calls f ahead of every matching request, which waits for it.
func (g *Gateway) Before(match Match, f func()) (stop func()) {
	return g.set(&trap{match: match, before: f})
}

// ExpireAt makes the first matching request from now on find its token expired.
// ExpireAt(Nth(n, Any)) picks the nth request.
func (g *Gateway) ExpireAt(match Match) (stop func()) {
	return g.Before(Nth(1, match), g.Expire)
}

// Fail answers matching requests with an error in the API server's format.
func (g *Gateway) Fail(match Match, status int) (stop func()) {
	return g.set(&trap{match: match, answer: func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"kind":"Status","apiVersion":"v1","status":"Failure","code":%d,"message":%q}`,
			status, http.StatusText(status))
	}})
}

// Refuse drops the connection of matching requests without an answer.
func (g *Gateway) Refuse(match Match) (stop func()) {
	return g.set(&trap{match: match, answer: func(http.ResponseWriter, *http.Request) {
		panic(http.ErrAbortHandler)
	}})
}

// Requests lists the matching requests so far, oldest first.
func (g *Gateway) Requests(match Match) []Request {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(g.requests), func(r Request) bool { return !match(r) })
}
