// Package mirrortest serves signed Terraform releases on loopback, for tests.
package mirrortest

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
)

// Site is a release site with a signing key of its own.
type Site struct {
	URL     string // for TFMEND_MIRROR
	KeyFile string // for TFMEND_MIRROR_KEY

	// Later releases are for OS and Arch, at first this machine's, and are signed by Signer.
	OS, Arch string
	Signer   *openpgp.Entity

	t      testing.TB
	server *httptest.Server

	mu        sync.Mutex
	files     map[string][]byte // by URL path
	indexes   map[string]any    // by version
	fault     Fault
	requests  int
	downloads int
}

// New starts an empty site, which stops when the test ends.
func New(t testing.TB) *Site {
	t.Helper()
	s := &Site{OS: runtime.GOOS, Arch: runtime.GOARCH, t: t, files: map[string][]byte{}, indexes: map[string]any{}}

	var err error
	// An RSA key would take a noticeable time to make.
	s.Signer, err = openpgp.NewEntity("mirrortest", "", "", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	s.must(err)
	var key bytes.Buffer
	armored, err := armor.Encode(&key, openpgp.PublicKeyType, nil)
	s.must(err)
	s.must(s.Signer.Serialize(armored))
	s.must(armored.Close())
	s.KeyFile = filepath.Join(t.TempDir(), "mirror.asc")
	s.must(os.WriteFile(s.KeyFile, key.Bytes(), 0o644))

	s.server = httptest.NewServer(s)
	s.URL = s.server.URL
	t.Cleanup(s.Close)
	return s
}

// Close makes the site unreachable.
func (s *Site) Close() {
	s.server.CloseClientConnections()
	s.server.Close()
}

// Env returns the variables that point tfmend at the site.
func (s *Site) Env() []string {
	return []string{"TFMEND_MIRROR=" + s.URL, "TFMEND_MIRROR_KEY=" + s.KeyFile}
}

// Fake returns a shell script that passes for the given version of Terraform.
// To any other command it prints "fake VERSION ARGS".
func Fake(version string) []byte {
	return fmt.Appendf(nil, `#!/bin/sh
case "$*" in
"version -json"*) echo '{"terraform_version": "%[1]s"}' ;;
version) echo 'Terraform v%[1]s' ;;
*) echo "fake %[1]s $*" ;;
esac
`, version)
}

// AddFakes publishes a Fake for each version.
func (s *Site) AddFakes(versions ...string) {
	s.t.Helper()
	for _, version := range versions {
		s.Add(version, Fake(version))
	}
}

// Add publishes binary, real or not, as a version for s.OS.
func (s *Site) Add(version string, binary []byte) {
	s.t.Helper()
	var archive bytes.Buffer
	zipped := zip.NewWriter(&archive)
	header := &zip.FileHeader{Name: "terraform", Method: zip.Deflate}
	if s.OS == "windows" {
		header.Name += ".exe"
	}
	if len(binary) > 10<<20 {
		header.Method = zip.Store // compressing real Terraform takes seconds
	}
	entry, err := zipped.CreateHeader(header)
	s.must(err)
	_, err = entry.Write(binary)
	s.must(err)
	s.must(zipped.Close())
	s.AddArchive(version, archive.Bytes())
}

// AddArchive signs and publishes archive as it is, even if it is no zip.
func (s *Site) AddArchive(version string, archive []byte) {
	s.t.Helper()
	dir := "/terraform/" + version + "/"
	zipName := fmt.Sprintf("terraform_%s_%s_%s.zip", version, s.OS, s.Arch)
	sumsName := "terraform_" + version + "_SHA256SUMS"
	sums := fmt.Appendf(nil, "%x  %s\n", sha256.Sum256(archive), zipName)
	var signature bytes.Buffer
	s.must(openpgp.DetachSign(&signature, s.Signer, bytes.NewReader(sums), nil))

	s.mu.Lock()
	defer s.mu.Unlock()
	s.indexes[version] = map[string]any{
		"name":              "terraform",
		"version":           version,
		"shasums":           sumsName,
		"shasums_signature": sumsName + ".sig",
		"builds": []map[string]string{
			{"os": s.OS, "arch": s.Arch, "filename": zipName, "url": s.URL + dir + zipName},
		},
	}
	s.files[dir+zipName] = archive
	s.files[dir+sumsName] = sums
	s.files[dir+sumsName+".sig"] = signature.Bytes()
	s.files[dir+"index.json"] = s.marshal(s.indexes[version])
	s.files["/terraform/index.json"] = s.marshal(map[string]any{"name": "terraform", "versions": s.indexes})
}

func (s *Site) marshal(value any) []byte {
	s.t.Helper()
	data, err := json.Marshal(value)
	s.must(err)
	return data
}

func (s *Site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("mirrortest: %v", err)
	}
}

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
		if path.Ext(r.URL.Path) == ".json" {
			w.Header().Set("Content-Type", "application/json")
		}
		send(w, body)
	}
}

func serveArchive(w http.ResponseWriter, r *http.Request, body []byte, fault Fault) {
	w.Header().Set("Content-Type", "application/zip")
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
