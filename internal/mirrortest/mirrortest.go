// Package mirrortest serves signed Terraform releases on loopback, for tests.
package mirrortest

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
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
	versions  map[string]any    // the entries of index.json
	fault     Fault
	requests  int
	downloads int
}

// New starts an empty site, which stops when the test ends.
func New(t testing.TB) *Site {
	t.Helper()
	s := &Site{OS: runtime.GOOS, Arch: runtime.GOARCH, t: t, files: map[string][]byte{}, versions: map[string]any{}}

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
	s.versions[version] = map[string]string{"name": "terraform", "version": version}
	index, err := json.Marshal(map[string]any{"name": "terraform", "versions": s.versions})
	s.must(err)
	s.files["/terraform/index.json"] = index
	s.files[dir+zipName] = archive
	s.files[dir+sumsName] = sums
	s.files[dir+sumsName+".sig"] = signature.Bytes()
}

func (s *Site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("mirrortest: %v", err)
	}
}
