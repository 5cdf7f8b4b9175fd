//go:build unix

package harness

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"tfmend/integration/internal/stack"
)

// An HTTPState is a server for the http backend. It holds one state and its
// lock, and asks for a password that expires on demand.
type HTTPState struct {
	// Address is the backend's setting of that name.
	Address string

	mu       sync.Mutex
	versions []string // every state that was stored, oldest first
	lock     []byte   // as its holder sent it, or nil
	unlocked int
	readOnly bool
	lastRun  bool // readOnly begins at the next unlock
	password int
	gitLab   bool
	delay    time.Duration
}

// HTTPState writes backend.tf for the http backend. Call Init next.
func (p *Project) HTTPState() *HTTPState {
	p.t.Helper()
	return p.httpState(&HTTPState{}, `
    lock_address   = "URL"
    unlock_address = "URL"`)
}

// GitLabState is HTTPState with the rules of GitLab's server. That refuses a write without the lock's ID, and
// keeps only the ID of a lock, with its own name for the user and its own time.
func (p *Project) GitLabState() *HTTPState {
	p.t.Helper()
	return p.httpState(&HTTPState{gitLab: true}, `
    lock_address   = "URL/lock"
    unlock_address = "URL/lock"
    lock_method    = "POST"
    unlock_method  = "DELETE"`)
}

func (p *Project) httpState(s *HTTPState, locking string) *HTTPState {
	p.t.Helper()
	p.Backend = new(stack.Interceptor)
	server := httptest.NewServer(p.Backend.Wrap(s.serve))
	s.Address = server.URL + "/state/" + rand.Text()
	p.t.Cleanup(server.Close)
	p.Write("backend.tf", strings.ReplaceAll(`terraform {
  backend "http" {
    address        = "URL"
    username       = "ci"`+locking+`
  }
}
`, "URL", s.Address))
	p.Setenv("TF_HTTP_PASSWORD", s.Password())
	return s
}

func (s *HTTPState) serve(w http.ResponseWriter, r *http.Request) {
	s.travel()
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
	case s.gitLab:
		s.changeAsGitLab(w, r, body)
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

// gitLabLock is a lock as GitLab describes it.
type gitLabLock struct{ ID, Who, Created, Operation, Info, Version, Path string }

func (s *HTTPState) changeAsGitLab(w http.ResponseWriter, r *http.Request, body []byte) {
	var asked, held gitLabLock
	_, _ = json.Unmarshal(body, &asked), json.Unmarshal(s.lock, &held) // either may be absent
	switch forLock := strings.HasSuffix(r.URL.Path, "/lock"); {
	case !forLock && r.URL.Query().Get("ID") != held.ID:
		w.WriteHeader(http.StatusConflict)
	case !forLock:
		s.versions = append(s.versions, string(body))
	case r.Method == http.MethodDelete && (asked.ID == "" || asked.ID == held.ID):
		s.lock = nil
	case r.Method == http.MethodPost && s.lock == nil:
		now := time.Now().UTC().Format("2006-01-02T15:04:05.000Z")
		s.lock, _ = json.Marshal(gitLabLock{ID: asked.ID, Who: "project_1_bot", Created: now}) // strings always encode
	default:
		asked.ID, asked.Who, asked.Created = held.ID, held.Who, held.Created
		w.WriteHeader(http.StatusConflict)
		_ = json.NewEncoder(w).Encode(asked) // a client that hangs up needs no answer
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
	s.LockAs(fmt.Sprintf(`{"ID": %q, "Operation": "OperationTypeApply", "Who": "someone@else"}`, id))
	return func() { s.change(func() { s.lock = nil }) }
}

// LockAs takes the lock with this description, which is JSON.
func (s *HTTPState) LockAs(info string) { s.change(func() { s.lock = []byte(info) }) }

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
