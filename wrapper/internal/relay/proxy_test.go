package relay

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
)

// A cluster accepts the token "new", and notes each request.
type cluster struct {
	*httptest.Server
	connection connection

	mu       sync.Mutex
	requests []string
	renewals int
}

func newCluster(t *testing.T, config *tls.Config) *cluster {
	c := &cluster{}
	c.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		size, _ := io.Copy(io.Discard, r.Body)
		token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		c.mu.Lock()
		defer c.mu.Unlock()
		c.requests = append(c.requests, fmt.Sprint(r.Method, " ", r.RequestURI, " ", token, " ", size))
		if token != "new" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	c.TLS, c.Config.ErrorLog = config, log.New(io.Discard, "", 0)
	c.StartTLS()
	t.Cleanup(c.Close)
	c.connection = connection{host: c.URL, token: "old", ca: asPEM("CERTIFICATE", c.Certificate().Raw)}
	return c
}

func asPEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// relayed returns a client that is set up as a relayed provider is.
func (c *cluster) relayed(t *testing.T) (*proxy, *http.Client) {
	t.Helper()
	fetch := func(context.Context, connection, bool) (string, func(), error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.renewals++
		return "new", func() {}, nil
	}
	p, err := startProxy(c.connection, newToken(c.connection, false, fetch, func(message) {}))
	if err != nil {
		t.Fatal(err)
	}
	return p, clientOf(t, p.url, p.ca, c.connection.serverName)
}

func clientOf(t *testing.T, proxyURL, ca, serverName string) *http.Client {
	transport, err := connection{viaURL: proxyURL, ca: ca, serverName: serverName}.transport()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

func post(client *http.Client, url, token string, size int) (status int, _ error) {
	r, err := http.NewRequest(http.MethodPost, url, strings.NewReader(strings.Repeat("x", size)))
	if err != nil {
		return 0, err
	}
	r.Header.Set("Authorization", "Bearer "+token)
	reply, err := client.Do(r)
	if err != nil {
		return 0, err
	}
	return reply.StatusCode, reply.Body.Close()
}

func wantStatus(t *testing.T, client *http.Client, url, token string, size, want int) {
	t.Helper()
	if got, err := post(client, url, token, size); got != want {
		t.Errorf("got status %d and error %v, want %d", got, err, want)
	}
}

func (c *cluster) wantRequests(t *testing.T, want ...string) {
	t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Equal(c.requests, want) {
		t.Errorf("the cluster got %q, want %q", c.requests, want)
	}
}

func TestARefusedRequestIsSentAgainAsItWas(t *testing.T) {
	c := newCluster(t, nil)
	c.connection.host += "/clusters/one"
	_, client := c.relayed(t)
	wantStatus(t, client, c.connection.host+"/a%2Fb?x=1;y", "old", 5, http.StatusOK)
	c.wantRequests(t, "POST /clusters/one/a%2Fb?x=1;y old 5", "GET /clusters/one/api old 0",
		"GET /clusters/one/api new 0", "POST /clusters/one/a%2Fb?x=1;y new 5")
}

func TestRequestsThatAreRefusedTogetherShareOneRenewal(t *testing.T) {
	c := newCluster(t, nil)
	_, client := c.relayed(t)
	var requests sync.WaitGroup
	for range 20 {
		requests.Go(func() { wantStatus(t, client, c.URL, "old", 1, http.StatusOK) })
	}
	if requests.Wait(); c.renewals != 1 {
		t.Errorf("%d renewals, want 1", c.renewals)
	}
}

func TestABodyPastTheLimitIsPassedThroughOnce(t *testing.T) {
	c := newCluster(t, nil)
	_, client := c.relayed(t)
	wantStatus(t, client, c.URL+"/large", "old", maxBody+1, http.StatusUnauthorized)
	wantStatus(t, client, c.URL+"/next", "old", maxBody, http.StatusOK)
	c.wantRequests(t, fmt.Sprint("POST /large old ", maxBody+1), "GET /api old 0", "GET /api new 0",
		fmt.Sprint("POST /next new ", maxBody))
}

func TestOnlyTheBlocksOwnTokenIsReplaced(t *testing.T) {
	c := newCluster(t, nil)
	_, client := c.relayed(t)
	wantStatus(t, client, c.URL+"/a", "another", 0, http.StatusUnauthorized)
	c.wantRequests(t, "POST /a another 0")
}

func TestThePortServesNobodyWithoutItsPassword(t *testing.T) {
	c := newCluster(t, nil)
	p, _ := c.relayed(t)
	for _, user := range []*url.Userinfo{nil, url.User("tfmend"), url.UserPassword("tfmend", "wrong")} {
		via, _ := url.Parse(p.url)
		via.User = user
		if _, err := post(clientOf(t, via.String(), p.ca, ""), c.URL, "old", 0); !strings.Contains(fmt.Sprint(err), "Proxy Authentication Required") {
			t.Errorf("as %q: got %v", user, err)
		}
	}
	c.wantRequests(t)
}

func TestTheProxySpeaksToItsOwnHostAlone(t *testing.T) {
	c, other := newCluster(t, nil), newCluster(t, nil)
	_, client := c.relayed(t)
	if _, err := post(client, other.URL, "old", 0); !strings.Contains(fmt.Sprint(err), "Forbidden") {
		t.Errorf("got %v", err)
	}
	wantStatus(t, client, strings.Replace(c.URL, "https", "http", 1), "old", 0, http.StatusForbidden)
	c.wantRequests(t)
	other.wantRequests(t)
}

func TestTheServerNameAndClientCertificateAreTheBlocks(t *testing.T) {
	pair, err := selfSigned("client")
	key, keyErr := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	if err = errors.Join(err, keyErr); err != nil {
		t.Fatal(err)
	}
	c := newCluster(t, &tls.Config{ClientAuth: tls.RequireAnyClientCert, VerifyConnection: func(s tls.ConnectionState) error {
		if s.ServerName != "example.com" || s.PeerCertificates[0].DNSNames[0] != "client" {
			return errors.New("not the block's")
		}
		return nil
	}})
	c.connection.serverName = "example.com"
	c.connection.cert, c.connection.key = asPEM("CERTIFICATE", pair.Certificate[0]), asPEM("PRIVATE KEY", key)
	_, client := c.relayed(t)
	wantStatus(t, client, c.URL, "old", 0, http.StatusOK)
}

func TestTheBlocksOwnProxyIsUsed(t *testing.T) {
	c := newCluster(t, nil)
	// Only the user's proxy knows where this host is.
	c.connection.host = "https://example.com"
	own := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		to, err := net.Dial("tcp", c.Listener.Addr().String())
		if err != nil || r.Host != "example.com:443" {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer to.Close()
		from, _, _ := http.NewResponseController(w).Hijack()
		defer from.Close()
		fmt.Fprint(from, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(from, to) }()
		_, _ = io.Copy(to, from)
	}))
	defer own.Close()
	c.connection.viaURL = own.URL
	_, client := c.relayed(t)
	wantStatus(t, client, c.connection.host, "old", 0, http.StatusOK)
}

func TestARequestWhoseClientHasGoneIsNotSentAgain(t *testing.T) {
	for _, c := range []struct {
		source, query string
		unanswered    int64
	}{{"kubernetes", "", 0}, {"helm", "?watch=true", 0}, {"helm", "", 1}} {
		k := newCluster(t, nil)
		k.connection.source = c.source
		ctx, leave := context.WithCancel(t.Context())
		token := newToken(k.connection, false, func(context.Context, connection, bool) (string, func(), error) {
			leave()
			<-t.Context().Done()
			return "", nil, t.Context().Err()
		}, func(message) {})
		token.upstream = k.Client().Transport
		r, _ := http.NewRequestWithContext(ctx, http.MethodGet, k.URL+"/a"+c.query, nil)
		r.Header.Set("Authorization", "Bearer old")
		if _, err := token.RoundTrip(r); err != nil || token.unanswered.Load() != c.unanswered {
			t.Errorf("%v: got %d unanswered, and %v", c, token.unanswered.Load(), err)
		}
		k.wantRequests(t, "GET /a"+c.query+" old 0", "GET /api old 0")
	}
}
