package relay

import (
	"context"
	"os"
	"sync"

	"tfmend/wrapper/internal/proc"
)

// Serve does the sidecar's work and returns true if this process was started for that.
func Serve() bool {
	return proc.ServeSidecar(sidecarName, func(parent *proc.Link, done <-chan struct{}) {
		s := &sidecar{parent: parent, proxies: map[connection]*proxy{}}
		if parent.Receive(&s.setup) != nil {
			return
		}
		var err error
		if s.dir, err = os.MkdirTemp("", dirPrefix); err != nil {
			s.send(message{Kind: noted, Text: "no token relay: " + err.Error()})
			return
		}
		defer os.RemoveAll(s.dir)
		s.renewer = newRenewer(s)
		s.serve()
		<-done
		s.stop()
	})
}

// sidecar is the state of that process.
type sidecar struct {
	setup
	parent  *proc.Link
	dir     string
	renewer *renewer
	// providers are those that have started.
	providers []*provider

	mu      sync.Mutex
	proxies map[connection]*proxy
}

// serve starts the providers, all at once, and tells tfmend where they are.
func (s *sidecar) serve() {
	r := message{Kind: ready, Text: s.dir, Sockets: sockets{}}
	var starting sync.WaitGroup
	for _, pkg := range s.Packages {
		starting.Go(func() {
			p := &provider{Package: pkg, root: s.Root, dir: s.dir, logs: s.Logs, send: s.send}
			err := p.start(s.Env)
			var socket *socket
			if err == nil {
				socket, err = listen(p, "0", s.configure)
			}
			s.mu.Lock()
			defer s.mu.Unlock()
			if err != nil {
				p.stop()
				s.send(message{Kind: noted, Source: pkg.Source, Text: "no token relay: " + err.Error()})
				return
			}
			s.providers, r.Sockets[pkg.Source] = append(s.providers, p), socket.address()
		})
	}
	starting.Wait()
	s.send(r)
	go s.renewer.receive()
}

// send never fails: if tfmend was killed, there is nobody to tell.
func (s *sidecar) send(m message) { _ = s.parent.Send(m) }

// configure points a provider block of the user's Terraform at its proxy, if it can be.
func (s *sidecar) configure(_ context.Context, p *provider, call configureCall) (configured, error) {
	c, err := call.connection(p.Source, s.Env)
	var via *proxy
	if err == nil {
		via, err = s.proxyFor(c)
	}
	if err != nil {
		s.send(message{Kind: noted, Source: p.Source, Text: "a provider block is not relayed: " + err.Error()})
		return configured{call.request, s.Env}, nil
	}
	// With the real CA beside the proxy's, a client that ignores proxy_url still works.
	request, err := call.with(map[string]string{"proxy_url": via.url, "cluster_ca_certificate": via.ca + c.ca})
	return configured{request, s.Env}, err
}

// proxyFor returns the same proxy for the same connection, so that the token
// which was renewed while Terraform planned also serves while it applies.
func (s *sidecar) proxyFor(c connection) (*proxy, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.proxies[c] == nil {
		p, err := startProxy(c, newToken(c, s.OnlyWorking, s.renewer.renew, s.send))
		if err != nil {
			return nil, err
		}
		s.proxies[c] = p
	}
	return s.proxies[c], nil
}

func (s *sidecar) stop() {
	for _, p := range s.providers {
		p.stop()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for c, p := range s.proxies {
		if p.token.unanswered.Load() > 0 {
			s.send(message{Kind: refusalPassed, Source: c.source})
		}
	}
}
