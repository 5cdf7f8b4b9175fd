//go:build unix

package harness

import "time"

// Store puts a state in the backend, as if another run had written it.
func (s *HTTPState) Store(state string) { s.change(func() { s.versions = append(s.versions, state) }) }

// Delay makes each request take this long, as over a real network.
func (s *HTTPState) Delay(d time.Duration) { s.change(func() { s.delay = d }) }

func (s *HTTPState) travel() {
	s.mu.Lock()
	delay := s.delay
	s.mu.Unlock()
	time.Sleep(delay)
}
