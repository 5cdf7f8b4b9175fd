package relay

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync/atomic"
	"time"
)

// proxy takes a provider's requests for its cluster, and sends them on. It speaks to that host alone,
// and it never makes up a status: the provider gets the API server's answer, or the network's failure.
type proxy struct {
	// url has the password. ca is the certificate with which the proxy poses as the host.
	url, ca string
	token   *token

	address, authorization string
	upstream               *http.Transport
	tls                    *tls.Config
	tunnels                tunnels
	// reachable is set while the last attempt to reach the host has succeeded.
	reachable atomic.Bool
}

// startProxy serves until the process ends.
func startProxy(c connection, t *token) (_ *proxy, err error) {
	p := &proxy{token: t, address: c.address(), tunnels: make(tunnels)}
	if p.upstream, err = c.transport(); err != nil {
		return nil, err
	}
	t.upstream = p.upstream
	certificate, err := selfSigned(c.url("").Hostname(), cmp.Or(c.serverName, c.url("").Hostname()))
	if err != nil {
		return nil, err
	}
	p.ca = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}))
	// With a proxy, client-go opens a connection for each of its clients, so the handshake is the cheapest one.
	p.tls = &tls.Config{
		Certificates: []tls.Certificate{certificate}, CurvePreferences: []tls.CurveID{tls.X25519, tls.CurveP256},
		SessionTicketsDisabled: true,
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	user := "tfmend:" + rand.Text()
	p.url = "http://" + user + "@" + listener.Addr().String()
	p.authorization = "Basic " + base64.StdEncoding.EncodeToString([]byte(user))

	outer := &http.Server{Handler: http.HandlerFunc(p.connect), ReadHeaderTimeout: time.Minute}
	inner := &httputil.ReverseProxy{
		Transport: t,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host, r.Out.URL.RawQuery = "https", p.address, r.In.URL.RawQuery
		},
		ErrorHandler: func(_ http.ResponseWriter, r *http.Request, _ error) {
			p.reachable.Store(r.Context().Err() != nil && p.reachable.Load())
			panic(http.ErrAbortHandler) // closes the connection
		},
	}
	go func() { _ = outer.Serve(listener) }()
	go func() { _ = http.Serve(p.tunnels, inner) }()
	return p, nil
}

// connect opens a tunnel. Other users of the machine can reach the port, but do not have the password.
func (p *proxy) connect(w http.ResponseWriter, r *http.Request) {
	switch {
	case subtle.ConstantTimeCompare([]byte(r.Header.Get("Proxy-Authorization")), []byte(p.authorization)) != 1:
		w.WriteHeader(http.StatusProxyAuthRequired)
		return
	case r.Method != http.MethodConnect || !strings.EqualFold(r.Host, p.address):
		w.WriteHeader(http.StatusForbidden)
		return
	}
	unreachable := p.reach(r.Context())
	conn, _, err := http.NewResponseController(w).Hijack()
	switch {
	case err != nil:
	case unreachable != nil:
		// Go's client reports the reason after the status, so the provider's error has the usual words.
		fmt.Fprintf(conn, "HTTP/1.1 502 %s\r\n\r\n", strings.Join(strings.Fields(unreachable.Error()), " "))
		_ = conn.Close()
	default:
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
		p.tunnels <- tls.Server(conn, p.tls)
	}
}

// reach dials and verifies the host, unless that has worked and nothing has failed since.
func (p *proxy) reach(ctx context.Context) error {
	if p.reachable.Load() {
		return nil
	}
	conn, err := p.upstream.NewClientConn(ctx, "https", p.address)
	if err != nil {
		return err
	}
	p.reachable.Store(true)
	_ = conn.Close() // it was never used
	return nil
}

// tunnels is a listener for the connections that CONNECT has opened.
type tunnels chan net.Conn

func (t tunnels) Accept() (net.Conn, error) { return <-t, nil }
func (tunnels) Close() error                { return nil }
func (tunnels) Addr() net.Addr              { return &net.TCPAddr{} }

// selfSigned makes a certificate whose key is only ever in this process's memory.
func selfSigned(names ...string) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "tfmend token relay"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
	}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}
