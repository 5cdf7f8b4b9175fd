package relay

import (
	"context"
	"os"
	"slices"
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
		if err := s.serve(done); err != nil {
			s.send(message{Kind: noted, Text: "no token relay: " + err.Error()})
		}
	})
}

// sidecar is the state of that process.
type sidecar struct {
	setup
	parent  *proc.Link
	renewer *renewer

	mu      sync.Mutex
	proxies map[connection]*proxy
}

// serve starts the providers, tells tfmend where they are, and ends them once done is closed.
func (s *sidecar) serve(done <-chan struct{}) error {
	dir, err := os.MkdirTemp("", dirPrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	providers := s.startProviders(ctx, dir)
	s.renewer = &renewer{parent: s.parent, life: ctx, dir: dir, providers: providers}
	s.renewer.start()
	addresses, err := listen(ctx, dir, providers, s.configure)
	s.send(message{Kind: ready, Sockets: addresses})
	<-done

	stop()
	for _, p := range providers {
		p.wait()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for c, p := range s.proxies {
		if p.token.unanswered.Load() > 0 {
			s.send(message{Kind: refusalPassed, Source: c.source})
		}
	}
	return err
}

// startProviders starts them all at once, and returns those that have started.
func (s *sidecar) startProviders(ctx context.Context, dir string) []*provider {
	var providers []*provider
	var starting sync.WaitGroup
	for _, pkg := range s.Packages {
		p := &provider{Package: pkg, root: s.Root, dir: dir, logs: s.Logs, send: s.send}
		providers = append(providers, p)
		starting.Go(func() {
			if err := p.start(ctx, s.Env); err != nil {
				p.wait()
				s.send(message{Kind: noted, Source: pkg.Source, Text: "no token relay: " + err.Error()})
			}
		})
	}
	starting.Wait()
	return slices.DeleteFunc(providers, func(p *provider) bool { return p.shared == nil })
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
