//go:build unix

package harness

// Store puts a state in the backend, as if another run had written it.
func (s *HTTPState) Store(state string) { s.change(func() { s.versions = append(s.versions, state) }) }
