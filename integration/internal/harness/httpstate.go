//go:build unix

package harness

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
)

// An HTTPState is a server for the http backend. It holds one state and its
// lock, and asks for a password that expires on demand.
type HTTPState struct {
	mu       sync.Mutex
	versions []string // every state that was stored, oldest first
	lock     []byte   // as its holder sent it, or nil
	unlocked int
	readOnly bool
	lastRun  bool // readOnly begins at the next unlock
	password int
}

// HTTPState writes backend.tf for the http backend. Call Init next.
func (p *Project) HTTPState() *HTTPState {
	p.t.Helper()
	s := &HTTPState{}
	server := httptest.NewServer(http.HandlerFunc(s.serve))
	p.t.Cleanup(server.Close)
	p.Write("backend.tf", fmt.Sprintf(`terraform {
  backend "http" {
    address        = %q
    lock_address   = %[1]q
    unlock_address = %[1]q
    username       = "ci"
  }
}
`, server.URL+"/state"))
	p.Setenv("TF_HTTP_PASSWORD", s.Password())
	return s
}

func (s *HTTPState) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	_, password, _ := r.BasicAuth()
	authorized := password == s.Password()
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case err != nil:
		w.WriteHeader(http.StatusBadRequest)
	case !authorized:
		w.WriteHeader(http.StatusUnauthorized)
	case r.Method == http.MethodGet && len(s.versions) == 0:
		w.WriteHeader(http.StatusNotFound)
	case r.Method == http.MethodGet:
		fmt.Fprint(w, s.versions[len(s.versions)-1])
	case r.Method == "LOCK" && s.lock == nil:
		s.lock = body
	case r.Method == "UNLOCK" && (len(body) == 0 || lockID(body) == lockID(s.lock)): // force-unlock sends no body
		s.lock, s.readOnly = nil, s.readOnly || s.lastRun
	case r.Method != http.MethodPost:
		w.WriteHeader(http.StatusLocked)
		fmt.Fprintf(w, "%s", s.lock)
	case s.readOnly:
		w.WriteHeader(http.StatusForbidden)
	default:
		if id := r.URL.Query().Get("ID"); id == "" || id != lockID(s.lock) {
			s.unlocked++
		}
		s.versions = append(s.versions, string(body))
	}
}

func lockID(lock []byte) string {
	var info struct{ ID string }
	_ = json.Unmarshal(lock, &info) // no lock has no ID
	return info.ID
}

// Versions lists every state that was stored, oldest first.
func (s *HTTPState) Versions() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.versions[:len(s.versions):len(s.versions)]
}

// UnlockedWrites counts the states stored by someone who did not name the lock.
func (s *HTTPState) UnlockedWrites() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.unlocked
}

// Holder is the ID of the lock, or empty.
func (s *HTTPState) Holder() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return lockID(s.lock)
}

// Lock takes the lock for someone else.
func (s *HTTPState) Lock(id string) (release func()) {
	s.change(func() {
		s.lock = fmt.Appendf(nil, `{"ID": %q, "Operation": "OperationTypeApply", "Who": "someone@else"}`, id)
	})
	return func() { s.change(func() { s.lock = nil }) }
}

// RefuseWrites answers them with 403, as to a role that may only plan.
func (s *HTTPState) RefuseWrites() (stop func()) {
	s.change(func() { s.readOnly = true })
	return func() { s.change(func() { s.readOnly = false }) }
}

// RefuseWritesAfterUnlock is RefuseWrites, once one more command has had the lock.
func (s *HTTPState) RefuseWritesAfterUnlock() (stop func()) {
	s.change(func() { s.lastRun = true })
	return func() { s.change(func() { s.readOnly, s.lastRun = false, false }) }
}

// Password is the one that works now.
func (s *HTTPState) Password() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return fmt.Sprint("state-password-", s.password)
}

// Expire ends the current password and issues the next.
func (s *HTTPState) Expire() { s.change(func() { s.password++ }) }

func (s *HTTPState) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}
