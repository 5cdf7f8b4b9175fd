//go:build unix

package stack

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
)

// An Interceptor lets a test step in at each request to a backend.
type Interceptor struct{ intercept atomic.Pointer[Intercept] }

// An Intercept answers a request itself, or has the backend do so.
type Intercept func(w http.ResponseWriter, r *http.Request, backend http.HandlerFunc)

// Intercept sends every later request through f.
func (i *Interceptor) Intercept(f Intercept) { i.intercept.Store(&f) }

// Wrap puts the interceptor in front of a backend.
func (i *Interceptor) Wrap(backend http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if f := i.intercept.Load(); f != nil {
			(*f)(w, r, backend)
		} else {
			backend(w, r)
		}
	}
}

// Land has the backend carry out a request, and keeps the answer from the client.
func Land(r *http.Request, backend http.HandlerFunc) { backend(httptest.NewRecorder(), r) }

// Reset drops the connection of the request that is being served.
func Reset() { panic(http.ErrAbortHandler) }
