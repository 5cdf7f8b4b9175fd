//go:build unix

// Package harness runs plain Terraform and the built tfmend on throwaway
// projects, and reads back the state and the cluster.
//
//	p := harness.New(t, stack.Terraform)
//	k := p.Cluster()
//	p.Connect(k, stack.Helm)
//	p.Write("main.tf", harness.HelmRelease)
//	p.Terraform("plan", "-out=saved").WantCode(0)
//	k.Expire()
//	p.Tfmend("apply", "saved").WantCode(0).WantMessage("credentials")
package harness

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"tfmend/integration/internal/stack"
)

// T is the part of testing.T that the harness uses. See also [Program].
type T interface {
	Helper()
	Cleanup(func())
	TempDir() string
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// A Project is a root module with an environment of its own. It inherits only
// PATH, so no credential or setting of the developer's can reach it.
type Project struct {
	Dir       string // the root module, and where commands run
	Home      string
	BackupDir string
	// Backend steps in at the requests to a remote backend that speaks HTTP.
	Backend *stack.Interceptor

	t         T
	root      string // holds all of the above, and the harness's own files
	terraform string
	env       map[string]string
	providers []stack.Provider
	namespace string
}

var shortTempDir = sync.OnceValues(stack.TempDir)

// New makes an empty project that runs the given Terraform.
func New(t T, terraform stack.Program) *Project {
	t.Helper()
	root := t.TempDir()
	p := &Project{
		Dir:       filepath.Join(root, "project"),
		Home:      filepath.Join(root, "home"),
		BackupDir: filepath.Join(root, "backups"),
		t:         t,
		root:      root,
	}
	check(t, os.Mkdir(p.Dir, 0o755))
	check(t, os.Mkdir(p.Home, 0o755))

	mirror, err := stack.ProviderMirror()
	check(t, err)
	cliConfig := filepath.Join(root, "terraformrc")
	p.Write(cliConfig, fmt.Sprintf("provider_installation {\n  filesystem_mirror {\n    path = %q\n  }\n}\n", mirror))

	// Providers put sockets here, and t.TempDir is too long a path for those.
	shortRoot, err := shortTempDir()
	check(t, err)
	tmp, err := os.MkdirTemp(shortRoot, "")
	check(t, err)

	p.env = map[string]string{
		"PATH":               os.Getenv("PATH"),
		"HOME":               p.Home,
		"TMPDIR":             tmp,
		"TF_CLI_CONFIG_FILE": cliConfig,
		"TFMEND_HOME":        filepath.Join(root, "versions"),
		"TFMEND_BACKUP_DIR":  p.BackupDir,

		// Nothing may leave loopback.
		"TFMEND_MIRROR":             deadMirror(t),
		"CHECKPOINT_DISABLE":        "1",
		"AWS_EC2_METADATA_DISABLED": "true",
		"NO_GCE_CHECK":              "true",

		// Short runs spend much of their time on key generation and collection.
		"TF_DISABLE_PLUGIN_TLS": "1",
		"GOGC":                  "400",
	}
	p.UseTerraform(Path(t, terraform))
	return p
}

// Path locates a fetched program.
func Path(t T, program stack.Program) string {
	t.Helper()
	path, err := program.Path()
	check(t, err)
	return path
}

// Setenv sets a variable for every later command.
func (p *Project) Setenv(name, value string) { p.env[name] = value }

// Unsetenv removes a variable from every later command.
func (p *Project) Unsetenv(name string) { delete(p.env, name) }

// Getenv reads a variable of the project's environment.
func (p *Project) Getenv(name string) string { return p.env[name] }

// Environ is the whole environment of the project's commands.
func (p *Project) Environ() []string {
	var environ []string
	for _, name := range slices.Sorted(maps.Keys(p.env)) {
		environ = append(environ, name+"="+p.env[name])
	}
	return environ
}

// Path resolves a name that may be relative to the root module.
func (p *Project) Path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(p.Dir, name)
}

// Write creates or replaces a file, and the directories above it.
func (p *Project) Write(name, content string) {
	p.t.Helper()
	p.write(name, content, 0o644)
}

// WriteScript creates an executable shell script and returns its path.
func (p *Project) WriteScript(name, body string) string {
	p.t.Helper()
	// A child forked by a parallel test would inherit the open file, and
	// running the script would then fail with "text file busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	p.write(name, "#!/bin/sh\n"+body+"\n", 0o755)
	return p.Path(name)
}

func (p *Project) write(name, content string, mode os.FileMode) {
	p.t.Helper()
	check(p.t, os.MkdirAll(filepath.Dir(p.Path(name)), 0o755))
	check(p.t, os.WriteFile(p.Path(name), []byte(content), mode))
}

// Read returns the content of a file that must exist.
func (p *Project) Read(name string) string {
	p.t.Helper()
	content, err := os.ReadFile(p.Path(name))
	check(p.t, err)
	return string(content)
}

// Exists reports whether a file does.
func (p *Project) Exists(name string) bool {
	_, err := os.Stat(p.Path(name))
	return err == nil
}

// Remove deletes a file or a tree.
func (p *Project) Remove(name string) {
	p.t.Helper()
	check(p.t, os.RemoveAll(p.Path(name)))
}

// Backups lists the files under BackupDir.
func (p *Project) Backups() []string {
	var files []string
	// The only error is that tfmend has not made the directory.
	_ = filepath.WalkDir(p.BackupDir, func(path string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, path)
		}
		return err
	})
	return files
}

func check(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}
