//go:build unix

package stack

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
)

// An AWSGateway gives moto an address, an account and sessions of its own. It
// refuses a session that has ended as each AWS service does.
//
// It is also the proxy for HTTP_PROXY and HTTPS_PROXY, because an SDK derives
// host names of its own. It refuses every host but itself.
type AWSGateway struct {
	Interceptor
	URL     string
	Account string // of the first session
	Moto    *Moto

	server *httptest.Server
	dir    string

	mu       sync.Mutex
	sessions map[string]AWSSession // by access key id
	ended    map[AWSSession]bool
	current  AWSSession
	traps    []*awsTrap
	route    func(AWSRequest) (account string, expired bool)
	requests []AWSRequest
	strays   []string
	// own holds tfmend's own requests, which no trap sees.
	own    []AWSRequest
	denied []string
}

// An awsTrap acts on the requests it matches. Both functions are called without
// the lock, while the client waits.
type awsTrap struct {
	match         AWSMatch
	before, after func()
}

// NewGateway starts a gateway to a new account. It keeps its files in dir.
func (m *Moto) NewGateway(dir string) *AWSGateway {
	g := &AWSGateway{
		Account: m.NewAccount(), Moto: m, dir: dir,
		sessions: map[string]AWSSession{}, ended: map[AWSSession]bool{},
	}
	g.signIn(g.Account)
	g.server = httptest.NewServer(g.Wrap(g.serve))
	g.URL = g.server.URL
	return g
}

// Close stops the gateway; connections to it are then refused.
func (g *AWSGateway) Close() {
	g.server.CloseClientConnections()
	g.server.Close()
}

func (g *AWSGateway) serve(w http.ResponseWriter, r *http.Request) {
	// S3 Control puts the account before the gateway's address, and so comes by the proxy.
	if r.Method == http.MethodConnect || !strings.HasSuffix("."+r.Host, "."+g.server.Listener.Addr().String()) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.strays = append(g.strays, r.Host)
		http.Error(w, "tests reach loopback only", http.StatusForbidden)
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // the client has hung up
	}
	request, accessKeyID := parseAWS(r, body)
	if strings.Contains(request.Agent, "app/tfmend") {
		g.serveTfmend(w, r, body)
		return
	}

	g.mu.Lock()
	request.Session = g.sessions[accessKeyID]
	sprung := slices.DeleteFunc(slices.Clone(g.traps), func(t *awsTrap) bool { return !t.match(request) })
	g.mu.Unlock()
	for _, trap := range sprung {
		trap.before()
	}

	g.mu.Lock()
	account := request.Session.Account
	request.Expired = g.ended[request.Session]
	if g.route != nil && !request.Expired {
		account, request.Expired = g.route(request)
	}
	g.mu.Unlock()

	// The answer is held back until the traps have acted.
	answer := httptest.NewRecorder()
	switch {
	case request.Session == AWSSession{} || request.Session.Token != r.Header.Get("X-Amz-Security-Token"):
		keysUnknown.refuse(answer, r, request.Service)
	case request.Expired:
		sessionEnded.refuse(answer, r, request.Service)
	case request.Action == "GetCallerIdentity":
		identify(answer, request.Session)
	default:
		g.forward(answer, r, body, account)
	}
	request.Landed = request.Write && answer.Code < http.StatusMultipleChoices

	g.mu.Lock()
	g.requests = append(g.requests, request)
	g.mu.Unlock()
	for _, trap := range sprung {
		trap.after()
	}
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w) // a client that hangs up needs no answer
}

// serveTfmend answers the two questions that tfmend asks STS. They come at moments
// that no test controls, so they are kept apart from Terraform's requests.
func (g *AWSGateway) serveTfmend(w http.ResponseWriter, r *http.Request, body []byte) {
	g.mu.Lock()
	defer g.mu.Unlock()
	request, accessKeyID := parseAWS(r, body)
	request.Session = g.sessions[accessKeyID]
	request.Expired = g.ended[request.Session]
	g.own = append(g.own, request)
	switch form, _ := url.ParseQuery(string(body)); { // the SDK wrote it
	case request.Session == AWSSession{} || request.Session.Token != r.Header.Get("X-Amz-Security-Token"):
		keysUnknown.refuse(w, r, request.Service)
	case request.Expired:
		sessionEnded.refuse(w, r, request.Service)
	case slices.Contains(g.denied, request.Action):
		reason{query: refusal{403, "AccessDenied", "Not authorized"}}.refuse(w, r, request.Service)
	case request.Action == "GetCallerIdentity":
		identify(w, request.Session)
	case request.Action == "GetAccessKeyInfo":
		fmt.Fprintf(w, "<GetAccessKeyInfoResponse><GetAccessKeyInfoResult><Account>%s</Account>"+
			"</GetAccessKeyInfoResult></GetAccessKeyInfoResponse>", g.sessions[form.Get("AccessKeyId")].Account)
	default:
		g.strays = append(g.strays, "tfmend's "+request.Action)
	}
}

// DenyTfmend refuses one of STS's actions to tfmend, but not to Terraform.
func (g *AWSGateway) DenyTfmend(action string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.denied = append(g.denied, action)
}

// TfmendRequests lists the requests that tfmend itself has made.
func (g *AWSGateway) TfmendRequests() []AWSRequest {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.own)
}

func (g *AWSGateway) forward(w http.ResponseWriter, r *http.Request, body []byte, account string) {
	// A write lands, and is counted, even if its client is killed meanwhile.
	r = r.Clone(context.Background())
	r.Body, r.ContentLength, r.TransferEncoding = http.NoBody, int64(len(body)), nil
	if len(body) > 0 {
		r.Body = io.NopCloser(bytes.NewReader(body))
	}
	r.Header.Del("Expect")
	resp, reply, err := g.Moto.send(account, r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	maps.Copy(w.Header(), resp.Header)
	w.WriteHeader(resp.StatusCode)
	_, _ = w.Write(reply)
}

func (g *AWSGateway) set(t *awsTrap) (remove func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.traps = append(g.traps, t)
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.traps = slices.DeleteFunc(g.traps, func(other *awsTrap) bool { return other == t })
	}
}

// Before calls f ahead of every matching request, before its session is checked.
func (g *AWSGateway) Before(match AWSMatch, f func()) (stop func()) {
	return g.set(&awsTrap{match: match, before: f, after: func() {}})
}

// After calls f once each matching request has been served, and before its
// client hears of that.
func (g *AWSGateway) After(match AWSMatch, f func()) (stop func()) {
	return g.set(&awsTrap{match: match, before: func() {}, after: f})
}

// ExpireAt makes the first matching request from now on find its session ended.
func (g *AWSGateway) ExpireAt(match AWSMatch) (stop func()) {
	return g.Before(NthAWS(1, match), g.Expire)
}

// ExpireAfter lets the first matching request from now on succeed, and then ends
// the session.
func (g *AWSGateway) ExpireAfter(match AWSMatch) (stop func()) {
	return g.After(NthAWS(1, match), g.Expire)
}

// Route lets f choose, for each request of a live session, the account that it
// goes to and whether it is refused as expired. One run of Terraform can then
// hold many separate experiments. The gateway never makes two calls at once.
func (g *AWSGateway) Route(f func(AWSRequest) (account string, expired bool)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.route = f
}

// Requests lists the matching requests so far, in the order of their answers.
func (g *AWSGateway) Requests(match AWSMatch) []AWSRequest {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(g.requests), func(r AWSRequest) bool { return !match(r) })
}

// Strays lists the other hosts that clients asked the proxy for.
func (g *AWSGateway) Strays() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.strays)
}
