//go:build unix

package relay

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
)

// connectTo serves a handler over HTTP/2 without TLS, as a provider does.
func connectTo(t *testing.T, handler http.HandlerFunc) *plugin {
	server := httptest.NewUnstartedServer(handler)
	server.Config.Protocols = plainHTTP2()
	server.Start()
	t.Cleanup(server.Close)
	transport := &http.Transport{Protocols: plainHTTP2()}
	conn, err := transport.NewClientConn(t.Context(), "http", server.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return &plugin{conn: conn}
}

// callThrough makes a call that is forwarded to a provider.
func callThrough(t *testing.T, provider http.HandlerFunc) *http.Response {
	to := connectTo(t, provider)
	front := connectTo(t, func(w http.ResponseWriter, r *http.Request) { forward(w, r, to) })
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://plugin/Call", nil) // it is constant
	reply, err := front.conn.RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = reply.Body.Close() })
	return reply
}

func wantTrailer(t *testing.T, reply *http.Response, want string) {
	t.Helper()
	_, err := io.Copy(io.Discard, reply.Body)
	if got := reply.Trailer.Get("Grpc-Status"); err != nil || got != want {
		t.Errorf("the status in the trailers is %q (%v), want %s", got, err, want)
	}
}

func TestEachMessageOfAStreamIsPassedOnAsItComes(t *testing.T) {
	read := make(chan struct{})
	reply := callThrough(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write(frame([]byte("first")))
		_ = http.NewResponseController(w).Flush()
		select {
		case <-read:
		case <-r.Context().Done():
		}
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	})
	if first, err := readFrame(reply.Body); string(first) != "first" {
		t.Errorf("the first message is %q (%v)", first, err)
	}
	close(read)
	wantTrailer(t, reply, "0")
}

func TestAReplyWithNoMessageEndsWithAStatus(t *testing.T) {
	for want, provider := range map[string]http.HandlerFunc{
		"12": func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Grpc-Status", "12") },
		"14": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		wantTrailer(t, callThrough(t, provider), want)
	}
}
