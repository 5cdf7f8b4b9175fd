//go:build unix

package installer

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tfmend/internal/mirrortest"
)

// A sandbox is a home directory, a PATH and a mirror that belong to one test.
// Its root is the working directory.
type sandbox struct {
	*testing.T
	root     string
	site     *mirrortest.Site
	cfg      Config
	messages []string
}

func newSandbox(t *testing.T, releases ...string) *sandbox {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	m := &sandbox{T: t, root: root, site: mirrortest.New(t)}
	m.site.AddFakes(releases...)
	m.cfg = Config{
		Home: "tfmend", Mirror: m.site.URL, MirrorKey: m.site.KeyFile,
		Notify: func(message string) { m.messages = append(m.messages, message) },
	}
	t.Chdir(root)
	t.Setenv("HOME", m.path("home"))
	t.Setenv("PATH", m.path("bin1")+":"+m.path("bin2"))
	// The developer's own version manager must have no say.
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		if prefix, _, _ := strings.Cut(name, "_"); slices.Contains([]string{"TF", "TFENV", "TENV", "ASDF", "MISE", "XDG"}, prefix) {
			t.Setenv(name, "")
		}
	}
	t.Setenv("MISE_SYSTEM_CONFIG_DIR", m.path("etc"))
	t.Setenv(callersVariable, "")
	return m
}

func (m *sandbox) path(name string) string { return filepath.Join(m.root, name) }

func (m *sandbox) must(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

func (m *sandbox) write(name, content string) {
	m.Helper()
	m.must(os.MkdirAll(filepath.Dir(m.path(name)), 0o755))
	m.must(os.WriteFile(m.path(name), []byte(content), 0o755))
}

func (m *sandbox) installer() *Installer {
	m.Helper()
	in, err := New(m.cfg)
	m.must(err)
	return in
}

func (m *sandbox) find(dir string) Terraform {
	m.Helper()
	tf, err := m.installer().Find(m.Context(), dir, "")
	m.must(err)
	return tf
}

// files lists the files under dir, relative to it.
func (m *sandbox) files(dir string) []string {
	var names []string
	_ = fs.WalkDir(os.DirFS(m.path(dir)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return nil
	})
	return names
}

// counted returns a fake that adds a line to the file "runs" whenever it starts.
func (m *sandbox) counted(version string) string {
	return strings.Replace(fake(version), "\n", "\necho >>'"+m.path("runs")+"'\n", 1)
}

func (m *sandbox) runs() int {
	data, _ := os.ReadFile(m.path("runs"))
	return len(data)
}

func fake(version string) string { return string(mirrortest.Fake(version)) }

func requires(constraint string) string {
	return "terraform {\n  required_version = \"" + constraint + "\"\n}\n"
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("error %q lacks %q", err, part)
		}
	}
}
