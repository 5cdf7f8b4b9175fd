package relay

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"tfmend/wrapper/internal/config"
)

// socket stands in for a provider, to one Terraform. That opens a connection for each instance of the provider.
// A provider's configuration is global to its process, so a connection gets its own once it is configured.
type socket struct {
	provider  *provider
	configure configurer
	// life ends the socket and its processes.
	life context.Context

	mu sync.Mutex
	// peer is the first process that connected. Terraform loads the schema before it runs any program.
	peer       int
	configured []*plugin
}

// A configurer decides how a provider block is configured. An error fails Terraform's call.
type configurer func(context.Context, *provider, configureCall) (configured, error)

// configured is the request to send, and the environment of the process that gets it.
type configured struct {
	request []byte
	env     config.Env
}

// instance is what is known of one connection.
type instance struct {
	allowed bool
	// schemaCall is the method by which it has asked for the schema, if it has.
	schemaCall atomic.Pointer[string]
	own        atomic.Pointer[plugin]
}

type instanceKey struct{}

// listen opens a socket for each provider, in a new directory under dir. They serve until ctx is done.
func listen(ctx context.Context, dir string, providers []*provider, configure configurer) (_ sockets, err error) {
	all := sockets{Providers: map[string]reattach{}}
	// A socket's path may have about 100 bytes, so the names are short.
	if all.Dir, err = os.MkdirTemp(dir, ""); err != nil {
		return sockets{}, err
	}
	for i, p := range providers {
		address := reattach{Protocol: "grpc", ProtocolVersion: p.shared.protocol, Pid: os.Getpid(), Test: true}
		address.Addr.Network, address.Addr.String = "unix", filepath.Join(all.Dir, strconv.Itoa(i))
		listener, err := net.Listen("unix", address.Addr.String)
		if err != nil {
			return sockets{}, err
		}
		s := &socket{provider: p, configure: configure, life: ctx}
		server := &http.Server{Handler: s, Protocols: plainHTTP2(), ConnContext: s.accept}
		go func() { _ = server.Serve(listener) }() // it returns when the server is closed
		context.AfterFunc(ctx, func() { _ = server.Close() })
		all.Providers[p.Source] = address
	}
	return all, nil
}

func (s *socket) accept(ctx context.Context, conn net.Conn) context.Context {
	pid, err := peerOf(conn.(*net.UnixConn))
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.peer == 0 && err == nil {
		s.peer = pid
	}
	return context.WithValue(ctx, instanceKey{}, &instance{allowed: err == nil && pid == s.peer})
}

// gRPC's status codes.
const codeUnknown, codePermissionDenied, codeUnavailable = 2, 7, 14

const notYours = "this provider was started by tfmend for another Terraform; " +
	"unset TF_REATTACH_PROVIDERS before this one runs, or set TFMEND_SKIP=token-relay for the other"

func (s *socket) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	in := r.Context().Value(instanceKey{}).(*instance)
	w.Header().Set("Content-Type", "application/grpc")
	switch method := path.Base(r.URL.Path); {
	case !in.allowed:
		fail(w, codePermissionDenied, notYours)
		return
	case strings.HasPrefix(r.URL.Path, "/plugin."):
		// These streams last as long as the connection. Providers use none but their output, which readStdio takes.
		<-r.Context().Done()
		return
	case method == "GetSchema" || method == "GetProviderSchema":
		in.schemaCall.Store(&r.URL.Path)
	case method == "Configure" || method == "ConfigureProvider":
		if err := s.giveProcess(in, r); err != nil {
			fail(w, codeUnknown, err.Error())
			return
		}
	}
	forward(w, r, cmp.Or(in.own.Load(), s.provider.shared))
}

// giveProcess starts the process that a connection's call configures, and edits that call.
func (s *socket) giveProcess(in *instance, r *http.Request) error {
	request, err := readFrame(r.Body)
	if err != nil {
		return err
	}
	c, err := s.configure(r.Context(), s.provider, configureCall{request})
	if err != nil {
		return err
	}
	r.Body = io.NopCloser(bytes.NewReader(frame(c.request)))
	own, err := s.provider.launch(s.life, c.env)
	if err != nil {
		return err
	}
	in.own.Store(own)
	s.keep(own)
	// Terraform asks each process of an older provider for its schema, because that sets the provider up.
	if method := in.schemaCall.Load(); method != nil {
		reply, err := own.call(r.Context(), *method)
		if err != nil {
			return err
		}
		defer reply.Close()
		_, _ = io.Copy(io.Discard, reply) // the next call fails if this one did
	}
	return nil
}

// keep notes a configured process, and ends the oldest if there are too many. Terraform does not say when it is done
// with an instance. But it configures each once in a phase, so any more than that are from an earlier phase.
func (s *socket) keep(own *plugin) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.configured = append(s.configured, own); s.provider.Instances > 0 && len(s.configured) > s.provider.Instances {
		s.configured[0].kill()
		s.configured = s.configured[1:]
	}
}

// forward passes a call on, and its reply back.
func forward(w http.ResponseWriter, r *http.Request, to *plugin) {
	proxy := httputil.ReverseProxy{
		Transport: to.conn,
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "plugin" },
		ModifyResponse: func(reply *http.Response) error {
			reply.Header.Del("Content-Type") // it is set already
			// A reply with no message has its status among the headers, and is passed on with it in the trailers.
			if reply.Header.Get("Grpc-Status") != "" {
				reply.Header, reply.Trailer = nil, reply.Header
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			fail(w, codeUnavailable, err.Error()) // Terraform then says that the plugin did not respond
		},
	}
	proxy.ServeHTTP(w, r)
}

func fail(w http.ResponseWriter, code int, text string) {
	w.Header().Set(http.TrailerPrefix+"Grpc-Status", strconv.Itoa(code))
	w.Header().Set(http.TrailerPrefix+"Grpc-Message", url.PathEscape(text))
}
