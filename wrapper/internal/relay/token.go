package relay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"tfmend/wrapper/internal/credentials"
)

const (
	// maxBody is the largest request that is kept, to be sent again. An API server takes 3 MiB.
	maxBody = 16 << 20
	// maxSends ends a request that outlives one token after another.
	maxSends = 4
	// renewTimeout is how long a request is held.
	renewTimeout = 2 * time.Minute
	// maxEarly is how long before its stated end a token is renewed, if it lasts three times as long.
	maxEarly = 2 * time.Minute
)

// token sends a provider block's requests with its current token, and renews that.
type token struct {
	given    connection
	upstream http.RoundTripper
	// fetch gets the block's token anew. release is called once that token is replaced.
	fetch func(ctx context.Context, given connection, early bool) (token string, release func(), err error)
	send  func(message)

	// mayRenew is unset until the token has worked, if it must have.
	mayRenew atomic.Bool
	// unanswered counts the requests whose token was refused, and that were not sent again.
	unanswered atomic.Int64
	current    atomic.Pointer[issued]
}

// issued is one value of a token. It is renewed at most once ahead of its end, and once when it is refused.
// An EKS token is new each time, even for a role that the cluster does not know, so trying again has no end.
type issued struct {
	value   string
	release func()
	// renewAt is the time after which a request has the token renewed early, or zero.
	renewAt        time.Time
	early, refused sync.Once
	// settled is closed once a refusal has led to another value, or cannot.
	settled chan struct{}
}

func newToken(
	c connection, onlyWorking bool, fetch func(context.Context, connection, bool) (string, func(), error),
	send func(message),
) *token {
	t := &token{given: c, fetch: fetch, send: send}
	t.mayRenew.Store(!onlyWorking)
	t.use(c.token, func() {})
	return t
}

func (t *token) use(value string, release func()) {
	next := &issued{value: value, release: release, settled: make(chan struct{})}
	if end, stated := credentials.TokenExpiry(value); stated && time.Now().Before(end) {
		next.renewAt = end.Add(-min(maxEarly, time.Until(end)/3))
	}
	t.current.Store(next)
}

func bearer(token string) string { return strings.TrimSpace("Bearer " + token) }

// RoundTrip returns a 401 only if it is not the token's, or if the request cannot be sent again.
func (t *token) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Header.Get("Authorization") != bearer(t.given.token) {
		return t.upstream.RoundTrip(r)
	}
	r = r.Clone(r.Context())
	repeatable, err := keepBody(r)
	if err != nil {
		return nil, err
	}
	for sends := 1; ; sends++ {
		used := t.current.Load()
		if !used.renewAt.IsZero() && time.Now().After(used.renewAt) {
			go used.early.Do(func() { t.renew(used, true) })
		}
		out := r.Clone(r.Context())
		out.Header.Set("Authorization", bearer(used.value))
		if r.GetBody != nil {
			out.Body, _ = r.GetBody() // it is in memory
		}
		reply, err := t.upstream.RoundTrip(out)
		if err != nil {
			return nil, err
		}
		if !t.refusedIn(r.Context(), reply, used.value) {
			t.mayRenew.Store(true)
			return reply, nil
		}
		t.unanswered.Add(1)
		again := t.replace(r.Context(), used) && repeatable && sends < maxSends
		if again || r.Context().Err() != nil && !t.hidesTimeout(r) {
			t.unanswered.Add(-1)
		}
		if !again {
			return reply, nil
		}
	}
}

// hidesTimeout reports whether a provider that gave up on a request might not report that.
// Helm 3 takes any failure to read a release for a missing release.
func (t *token) hidesTimeout(r *http.Request) bool {
	return typeOf(t.given.source) == "helm" && !r.URL.Query().Has("watch")
}

// refusedIn reports whether a reply refuses the token itself. An aggregated
// API can answer 401 to a good token, as a broken metrics server does.
func (t *token) refusedIn(ctx context.Context, reply *http.Response, used string) bool {
	if reply.StatusCode != http.StatusUnauthorized {
		return false
	}
	// Behind a load balancer, another API server may still have the token in its cache.
	// So the connection is freed for the question, which is not asked past the token's end.
	body, _ := io.ReadAll(reply.Body) // the client notices one that is cut short
	_ = reply.Body.Close()
	reply.Body = io.NopCloser(bytes.NewReader(body))
	if end, stated := credentials.TokenExpiry(used); stated && time.Now().After(end) {
		return true
	}
	status := t.try(ctx, used)
	return status == http.StatusUnauthorized || status >= http.StatusInternalServerError
}

// keepBody reads a request's body so that it can be sent again, unless it is too large.
func keepBody(r *http.Request) (repeatable bool, _ error) {
	if r.Body == nil {
		return true, nil
	}
	kept, err := io.ReadAll(io.LimitReader(r.Body, maxBody+1))
	if len(kept) > maxBody {
		r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(kept), r.Body))
		return false, err
	}
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(kept)), nil }
	return true, err
}

// try asks the API server itself about a token, and returns the status. No answer counts as a 502.
func (t *token) try(ctx context.Context, value string) int {
	r := &http.Request{Method: http.MethodGet, URL: t.given.url("/api"), Header: http.Header{}}
	r.Header.Set("Authorization", bearer(value))
	reply, err := t.upstream.RoundTrip(r.WithContext(ctx))
	if err != nil {
		return http.StatusBadGateway
	}
	defer reply.Body.Close()
	_, _ = io.Copy(io.Discard, reply.Body) // so that the connection can be used again
	return reply.StatusCode
}

// replace waits until a refused token has been replaced, and reports whether it was and the client is still there.
// All the requests that wait share one renewal.
func (t *token) replace(ctx context.Context, old *issued) bool {
	if ctx.Err() == nil && t.mayRenew.Load() {
		go old.refused.Do(func() {
			defer close(old.settled)
			old.early.Do(func() {}) // this waits for an early renewal, and rules out a later one
			if t.current.Load() == old {
				t.renew(old, false)
			}
		})
		select {
		case <-old.settled:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil && t.current.Load() != old
}

// renew replaces the current value if it can, and says what came of it.
func (t *token) renew(old *issued, early bool) {
	say := func(kind messageKind, format string, args ...any) {
		t.send(message{Kind: kind, Source: t.given.source, Text: fmt.Sprintf(format, args...)})
	}
	name := typeOf(t.given.source)
	value, release, err := t.fetchWorking(old.value, early)
	switch {
	case err != nil && early: // the old token still works, and its refusal gets a renewal of its own
		say(noted, "cannot renew a token early: %v", err)
	case err != nil:
		say(notRenewed, "cannot renew the token of provider %q, which the cluster refused: %v", name, err)
	case early:
		say(renewed, "the token of provider %q was about to expire; renewed it", name)
	default:
		say(renewed, "the cluster refused the token of provider %q; renewed it and sent the request again", name)
	}
	if err == nil {
		t.use(value, release)
		old.release()
	}
}

func (t *token) fetchWorking(old string, early bool) (value string, release func(), err error) {
	ctx, cancel := context.WithTimeoutCause(context.Background(), renewTimeout,
		errors.New("there was no new one after "+renewTimeout.String()))
	defer cancel()
	switch value, release, err = t.fetch(ctx, t.given, early); {
	case err != nil:
		return "", nil, err
	case value == old:
		err = errors.New("its provider block still gives the same one")
	case t.try(ctx, value) == http.StatusUnauthorized:
		err = errors.New("it refuses the new one too")
	default:
		return value, release, nil
	}
	release()
	return "", nil, err
}
