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
	"strings"
	"sync"
)

// A Gateway gives a cluster an address and a short-lived token of its own. It
// swaps the current token for the administrator's and passes any other on, so
// an expired one gets the API server's real 401.
type Gateway struct {
	Interceptor
	URL string
	CA  string // PEM; clients that skip verification word their errors differently

	cluster *Cluster
	server  *httptest.Server
	proxy   *httputil.ReverseProxy
	dir     string

	mu       sync.Mutex
	token    string
	accepts  func(token string) bool
	manual   bool
	traps    []*trap
	requests []Request
}

// A trap does one thing to the requests it matches. It acts without the lock.
type trap struct {
	match  Match
	before func()           // called before the token is checked
	after  func()           // called once there is an answer, before the client has it
	answer http.HandlerFunc // replaces the API server, if set
}

// NewGateway starts a gateway that keeps its credential files in dir.
func (c *Cluster) NewGateway(dir string) (*Gateway, error) {
	// Clients that are killed or refused on purpose are not worth a line.
	quiet := log.New(io.Discard, "", 0)
	g := &Gateway{cluster: c, dir: dir, proxy: httputil.NewSingleHostReverseProxy(c.url)}
	g.proxy.Transport, g.proxy.ErrorLog = c.transport, quiet
	g.server = httptest.NewUnstartedServer(g.Wrap(g.serve))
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
	request := Request{Method: r.Method, Path: r.URL.Path, Creates: createdName(r), DryRun: r.URL.Query().Has("dryRun")}
	request.Token = strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	handler := g.proxy.ServeHTTP
	var after []func()
	for _, trap := range g.sprung(request) {
		switch {
		case trap.answer != nil:
			handler = trap.answer
		case trap.after != nil:
			after = append(after, trap.after)
		default:
			trap.before()
		}
	}

	g.mu.Lock()
	request.Expired = request.Token != g.token && (g.accepts == nil || !g.accepts(request.Token))
	index := len(g.requests)
	g.requests = append(g.requests, request)
	g.mu.Unlock()

	if !request.Expired {
		r.Header.Set("Authorization", "Bearer "+g.cluster.adminToken)
	}
	handler(statusWatcher{w, func(status int) {
		g.mu.Lock()
		g.requests[index].Status = status
		g.mu.Unlock()
		for _, f := range after {
			f()
		}
	}}, r)
}

// A statusWatcher reports a response's status just before it is sent.
type statusWatcher struct {
	http.ResponseWriter
	report func(status int)
}

func (w statusWatcher) WriteHeader(status int) {
	w.report(status)
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap lets the proxy flush the events of a watch.
func (w statusWatcher) Unwrap() http.ResponseWriter { return w.ResponseWriter }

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

// After calls f when the server has answered a matching request. The client
// gets the answer only when f has returned.
func (g *Gateway) After(match Match, f func()) (stop func()) {
	return g.set(&trap{match: match, after: f})
}

// ExpireAfter lets the first matching request from now on land, and ends the
// token before the client can make another.
func (g *Gateway) ExpireAfter(match Match) (stop func()) {
	return g.After(Nth(1, match), g.Expire)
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
