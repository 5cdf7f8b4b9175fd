//go:build unix

package installer

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"tfmend/internal/mirrortest"
)

// front puts a handler before the mirror, which gets the requests that the handler does not answer.
func (m *sandbox) front(answer func(http.ResponseWriter, *http.Request) bool) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !answer(w, r) {
			m.site.ServeHTTP(w, r)
		}
	}))
	m.Cleanup(server.Close)
	m.cfg.Mirror = server.URL
}

func answering(suffix string, code int, body string) func(http.ResponseWriter, *http.Request) bool {
	return func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, suffix) {
			return false
		}
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body)
		return true
	}
}

func zipOf(m *sandbox, content files) []byte {
	var archive bytes.Buffer
	zipped := zip.NewWriter(&archive)
	for name, text := range content {
		entry, err := zipped.Create(name)
		m.must(err)
		_, err = io.WriteString(entry, text)
		m.must(err)
	}
	m.must(zipped.Close())
	return archive.Bytes()
}

func TestInstallKeepsTheBinaryAndItsLicence(t *testing.T) {
	m := newSandbox(t)
	m.site.AddArchive("1.5.7", zipOf(m, files{"terraform": fake("1.5.7"), "LICENSE.txt": "terms"}))
	m.find(".")
	if got := m.files("tfmend/versions/1.5.7"); !slices.Equal(got, []string{"LICENSE.txt", "terraform"}) {
		t.Errorf("installed %q", got)
	}
}

func TestEachRequestIsRetried(t *testing.T) {
	m := newSandbox(t, "1.5.7")
	var requests atomic.Int32
	m.front(func(w http.ResponseWriter, r *http.Request) bool {
		switch requests.Add(1) % 4 {
		case 1:
			return answering("", http.StatusBadGateway, "")(w, r)
		case 3:
			panic(http.ErrAbortHandler) // closes the connection
		}
		return false
	})
	m.find(".")
}

func TestInstallFailures(t *testing.T) {
	fault := func(f mirrortest.Fault) func(*sandbox) {
		return func(m *sandbox) { m.site.SetFault(f) }
	}
	tests := []struct {
		name  string
		spoil func(*sandbox)
		want  string
	}{
		{"tampered", fault(mirrortest.TamperedArchive), "checksum does not match"},
		{"bad signature", fault(mirrortest.BadSignature), "signature"},
		{"cut", fault(mirrortest.CutDownload), "cut short: unexpected EOF"},
		{"server error", fault(mirrortest.Unavailable), "503"},
		{"unreachable", func(m *sandbox) { m.site.Close() }, "connection refused"},
		{"unknown version", func(m *sandbox) { m.cfg.Version = "1.5.99" }, "no such version"},
		{"another signer", func(m *sandbox) { m.cfg.MirrorKey = "" }, "TFMEND_MIRROR_KEY"},
		{"missing key", func(m *sandbox) { m.cfg.MirrorKey = "none.asc" }, "none.asc: no such file"},
		{"not a key", func(m *sandbox) { m.write("key", "x"); m.cfg.MirrorKey = "key" }, "not an armored"},
		{"not a zip", func(m *sandbox) { m.site.AddArchive("1.5.7", []byte("text")) }, "archive is damaged"},
		{"no binary", func(m *sandbox) { m.site.AddArchive("1.5.7", zipOf(m, files{"README": ""})) }, "holds no terraform"},
		{"no signature", func(m *sandbox) { m.front(answering(".sig", http.StatusNotFound, "")) }, "has no signature"},
		{"empty signature", func(m *sandbox) { m.front(answering(".sig", http.StatusOK, "")) }, "unable to verify"},
		{"another release's files", func(m *sandbox) {
			m.cfg.Version = "1.5.8"
			m.front(func(_ http.ResponseWriter, r *http.Request) bool {
				r.URL.Path = strings.ReplaceAll(r.URL.Path, "1.5.8", "1.5.7")
				return false
			})
		}, "holds version 1.5.7"},
		{"not a program", func(m *sandbox) { m.site.Add("1.5.7", []byte("text")) }, "does not work"},
		{"another version", func(m *sandbox) { m.site.Add("1.5.7", mirrortest.Fake("1.0.0")) }, "holds version 1.0.0"},
		{"unwritable home", func(m *sandbox) { m.write("file", ""); m.cfg.Home = "file/home" }, "set TFMEND_HOME"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			m := newSandbox(t, "1.5.7")
			m.cfg.Version = "1.5.7"
			tt.spoil(m)
			_, err := m.installer().Find(t.Context(), ".", "")
			wantError(t, err, tt.want)
			if left := m.files("tfmend"); len(left) > 0 && !slices.Equal(left, []string{"lock"}) {
				t.Errorf("left behind: %q", left)
			}
		})
	}
}

func TestInstallListUninstall(t *testing.T) {
	m := newSandbox(t, "1.5.7", "1.9.0", "1.10.0")
	m.site.SetFault(mirrortest.UnknownLength)
	m.write("bin1/terraform", fake("1.5.7"))
	m.write(".terraform-version", "1.5.7")
	m.write("tfmend/staging/left-by-a-kill", "")
	m.write("tfmend/versions/1.9.0/LICENSE.txt", "")
	t.Setenv("TMPDIR", m.path("absent"))
	in := m.installer()
	installed := func() (versions []string) {
		all, err := in.List()
		m.must(err)
		for _, tf := range all {
			versions = append(versions, tf.Version)
		}
		return versions
	}

	for _, want := range []string{"", "latest", "< 1.10", "v1.5.7"} {
		_, err := in.Install(t.Context(), ".", want)
		m.must(err)
	}
	if got := installed(); !slices.Equal(got, []string{"1.10.0", "1.9.0", "1.5.7"}) || m.site.Downloads() != 3 {
		t.Errorf("installed %q in %d downloads", got, m.site.Downloads())
	}
	if left := m.files("tfmend/staging"); len(left) > 0 || os.Getenv("TMPDIR") != m.path("absent") {
		t.Errorf("left behind: %q, and TMPDIR=%s", left, os.Getenv("TMPDIR"))
	}

	m.must(in.Uninstall("v1.9.0"))
	wantError(t, in.Uninstall("1.9.0"), "not installed")
	wantError(t, in.Uninstall(".."), "not a whole version")
	if got := installed(); !slices.Equal(got, []string{"1.10.0", "1.5.7"}) {
		t.Errorf("after uninstalling: %q", got)
	}
}

type writerFunc func(p []byte)

func (f writerFunc) Write(p []byte) (int, error) { f(p); return len(p), nil }

func TestInterruptedDownload(t *testing.T) {
	m := newSandbox(t, "1.5.7")
	m.site.SetFault(mirrortest.StalledDownload)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	m.cfg.Progress = writerFunc(func([]byte) { cancel() })
	_, err := m.installer().Install(ctx, ".", "1.5.7")
	if left := m.files("tfmend"); !errors.Is(err, context.Canceled) || !slices.Equal(left, []string{"lock"}) {
		t.Errorf("got %v, and left %q", err, left)
	}
}

func TestProgressIsDrawnThenWiped(t *testing.T) {
	m := newSandbox(t, "1.5.7")
	var screen strings.Builder
	m.cfg.Progress = &screen
	m.find(".")
	if got := screen.String(); !strings.Contains(got, "(100%)") || !strings.HasSuffix(got, " \r") {
		t.Errorf("drew %q", got)
	}
}

func TestLatestIsLookedUpDaily(t *testing.T) {
	m := newSandbox(t, "1.5.7")
	m.cfg.Version = "latest"
	expect := func(version string, warnings int) {
		t.Helper()
		m.messages = nil
		tf := m.find(".")
		if got := strings.Count(strings.Join(m.messages, "\n"), "503"); tf.Version != version || got != warnings {
			t.Fatalf("got %s and %q; want %s and %d warnings", tf.Version, m.messages, version, warnings)
		}
	}
	expire := func() {
		for _, name := range m.files("tfmend/cache") {
			if strings.HasPrefix(name, "release-") {
				m.write("tfmend/cache/"+name, `{"version": "1.5.7", "expires": "`+time.Now().Add(-time.Minute).Format(time.RFC3339)+`"}`)
			}
		}
	}

	expect("1.5.7", 0)
	m.site.AddFakes("1.6.0")
	expect("1.5.7", 0)

	expire()
	m.site.SetFault(mirrortest.Unavailable)
	expect("1.5.7", 1)
	expect("1.5.7", 0)
	m.must(os.RemoveAll("tfmend/cache"))
	expect("1.5.7", 1)

	m.site.SetFault(mirrortest.Healthy)
	expect("1.6.0", 0)
	expire()
	expect("1.6.0", 0)
}

func TestMirrorCredentialsAreSentButNotShown(t *testing.T) {
	m := newSandbox(t, "1.5.7")
	private := httptest.NewServer(http.StripPrefix("/hashicorp", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "secret-user" || password != "secret/right" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		m.site.ServeHTTP(w, r)
	})))
	defer private.Close()
	host := private.Listener.Addr().String()

	m.cfg.Mirror = "http://secret-user:secret-wrong@" + host + "/hashicorp"
	_, err := m.installer().Install(t.Context(), ".", "1.5.7")
	wantError(t, err, "401", "credentials")

	m.cfg.Mirror = "http://secret-user:secret%2Fright@" + host + "/hashicorp/"
	tf := m.find(".")
	if shown := err.Error() + tf.Why + strings.Join(m.messages, "\n"); strings.Contains(shown, "secret") {
		t.Errorf("credentials in %q", shown)
	}
}

func TestNewRefusesBadSettings(t *testing.T) {
	tests := []struct {
		cfg  Config
		want []string
	}{
		{Config{Version: "soon"}, []string{"TFMEND_VERSION", `"soon"`, "latest-allowed"}},
		{Config{Mirror: "ftp://127.0.0.1"}, []string{"TFMEND_MIRROR", "https"}},
		{Config{Mirror: "me:secret@127.0.0.1"}, []string{"TFMEND_MIRROR"}},
		{Config{Mirror: "http://me:12/secret@127.0.0.1"}, []string{"percent-encode"}},
		{Config{Mirror: "http://me:secret#secret@127.0.0.1"}, []string{"percent-encode"}},
		{Config{Mirror: "http://127.0.0.1/?token=secret"}, []string{"no query"}},
	}
	for _, tt := range tests {
		_, err := New(tt.cfg)
		wantError(t, err, tt.want...)
		if strings.Contains(err.Error(), "secret") {
			t.Errorf("credentials in %q", err)
		}
	}
}
