package mirrortest

import (
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
)

// A Fault is a way for the site to misbehave.
type Fault int

// The faults.
const (
	Healthy         Fault = iota
	TamperedArchive       // the archive differs from its signed checksum
	BadSignature          // the checksums differ from what was signed
	CutDownload           // the connection drops halfway through the archive
	StalledDownload       // half the archive arrives, then nothing until the client leaves
	UnknownLength         // the archive is whole, but has no Content-Length
	Unavailable           // every request gets 503
)

// SetFault changes how later requests are answered.
func (s *Site) SetFault(fault Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = fault
}

// Requests counts every request so far.
func (s *Site) Requests() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests
}

// Downloads counts the requests for an archive so far.
func (s *Site) Downloads() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.downloads
}

// ServeHTTP lets a test put a handler of its own in front of the site.
func (s *Site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	isArchive := path.Ext(r.URL.Path) == ".zip"
	s.mu.Lock()
	body, found := s.files[r.URL.Path]
	fault := s.fault
	s.requests++
	if isArchive {
		s.downloads++
	}
	s.mu.Unlock()

	switch {
	case fault == Unavailable:
		http.Error(w, "unavailable", http.StatusServiceUnavailable)
	case !found:
		http.NotFound(w, r)
	case isArchive:
		serveArchive(w, r, body, fault)
	case fault == BadSignature && strings.HasSuffix(r.URL.Path, "SUMS"):
		send(w, slices.Concat(body, []byte("\n")))
	default:
		send(w, body)
	}
}

func serveArchive(w http.ResponseWriter, r *http.Request, body []byte, fault Fault) {
	if fault != UnknownLength {
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	}
	half := len(body) / 2
	send(w, body[:half])
	switch fault {
	case CutDownload:
	case StalledDownload:
		<-r.Context().Done()
	case TamperedArchive:
		send(w, []byte{^body[half]})
		send(w, body[half+1:])
	default:
		send(w, body[half:])
	}
}

// send ignores errors, because tests kill clients on purpose.
func send(w http.ResponseWriter, data []byte) {
	_, _ = w.Write(data)
	_ = http.NewResponseController(w).Flush()
}
